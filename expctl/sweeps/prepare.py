"""From a file and arguments to a sweep that has been checked. Writes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from expctl.config import tree
from expctl.config.compose import Composer, Composition
from expctl.config.interpolation import resolve
from expctl.config.overrides import Override, is_sweep, parse_override, split_argument
from expctl.config.sweep_options import SweepOptions
from expctl.config.tree import Config
from expctl.config.validation import validated
from expctl.core.errors import Refusal
from expctl.core.streams import VALIDATION
from expctl.plan.objective import objectives
from expctl.plan.plan import Plan, choose_run_dir, known_folders
from expctl.sweeps.checks import Checked, check_trials, fresh_plan, ranked_by
from expctl.sweeps.folder import check_folder
from expctl.sweeps.folds import with_folds, with_test
from expctl.sweeps.search import require_optuna
from expctl.sweeps.space import Axis, declared, grid, read_axis, with_numbers
from expctl.sweeps.sweep import GroupConfig, Sweep
from expctl.sweeps.workers.launcher import chosen_launcher
from expctl.sweeps.workers.placement import share_machine


def prepare(
    composer: Composer, arguments: Sequence[str], *, every_trial: bool = False
) -> tuple[Sweep, Plan, Path]:
    """The sweep, its first trial's plan, and the folder that it will have.

    Of a large grid only a sample is checked, unless `every_trial` is asked for.
    """
    fixed = [parse_override(argument) for argument in arguments if not is_sweep(argument)]
    typed = dict(split_argument(argument)[1:] for argument in arguments if is_sweep(argument))
    some_groups = [read_axis(k, v, composer, 0) for k, v in typed.items() if composer.options(k)]
    first = [Override(axis.key, axis.choices[0]) for axis in some_groups if axis.is_group]
    base = composer.compose([*fixed, *first])
    options = _options(base, composer.config_dir)
    pinned = {override.key for override in fixed}
    written = {key: value for key, value in declared(options.params) if key not in pinned} | typed
    axes = tuple(read_axis(key, value, composer, options.seed) for key, value in written.items())
    axes = with_folds(axes, base.config, composer.config_dir)
    if options.method != "grid":
        require_optuna()
    placed = _with_sweep_dir(base)
    folder = Path(choose_run_dir(placed, composer.config_dir))
    drafts = tuple(_drafts(composer, fixed, axes))
    sweep = Sweep(
        name=str(base.config["name"]),
        config_dir=str(composer.config_dir),
        working_dir=str(Path.cwd()),
        run_dir=str(folder.absolute()),
        named_run_dir=str(placed.get("run_dir") or "") or None,
        options=options,
        axes=with_numbers(axes, [draft.config for draft in drafts]),
        drafts=drafts,
        launcher=chosen_launcher(base),
    )
    if sweep.folds:
        with suppress(Refusal):  # The check of all trials says it better.
            sweep = with_test(sweep, fresh_plan(sweep, sweep.first_values, folder))
    checked = check_trials(sweep, folder, composer.file, every_trial=every_trial)
    assert checked.first is not None
    check_folder(folder, afresh=not checked.first.settings.make_mode)
    return _completed(sweep, checked.first, checked), checked.first, folder


def _options(base: Composition, config_dir: Path) -> SweepOptions:
    written = resolve(base.config, known_folders(config_dir))[0].get("sweep")
    options = validated(SweepOptions, written, ("sweep",))
    # Values keep their interpolations, which each trial resolves for itself.
    sources = (tree.at(base.hydra, ("sweeper", "params")), tree.at(base.draft, ("sweep", "params")))
    params = [entry for p in sources if isinstance(p, dict) for entry in declared(p)]
    return options.model_copy(update={"params": dict(params) or options.params})


def _with_sweep_dir(base: Composition) -> Config:
    config = base.config
    given, for_one_run = (tree.at(base.hydra, (mode, "dir")) for mode in ("sweep", "run"))
    if given is not tree.ABSENT and config.get("run_dir") in (None, for_one_run):
        config = {**config, "run_dir": given}
    return config


def _drafts(
    composer: Composer, fixed: list[Override], axes: Sequence[Axis]
) -> Iterator[GroupConfig]:
    for groups in grid([axis for axis in axes if axis.is_group]):
        choices = [Override(key, option) for key, option in groups.items()]
        draft = composer.compose([*fixed, *choices]).draft
        config = {key: value for key, value in draft.items() if key not in ("sweep", "run_dir")}
        yield GroupConfig(groups=groups, config=config)


def _completed(sweep: Sweep, first: Plan, checked: Checked) -> Sweep:
    settings, known = first.settings, objectives(first.outlines)
    objective, maximize = ranked_by(first, sweep)
    facts: dict[str, Any] = {"objective": objective, "maximize": bool(maximize)}
    facts["new_seed"] = checked.highest_seed + 1
    facts["options"] = sweep.options.model_copy(update={"prune_after": checked.prune_after(sweep)})
    if sweep.options.prune:
        node = str(objective).partition(".")[2]
        if f"{VALIDATION}.{node}" not in known:
            raise Refusal.of("sweep.prune", f"validation does not score {node}, the objective")
        facts["pruned_by"] = node
    facts["shares_done_file"] = bool(settings.done_file) and len(checked.done_files) == 1
    return sweep.model_copy(update=facts | share_machine(sweep, settings))
