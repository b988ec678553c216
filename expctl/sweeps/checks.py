"""Checking a sweep's trials before the first one starts."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from expctl.config.interpolation import resolve
from expctl.core.errors import Problem, Refusal
from expctl.core.streams import VALIDATION
from expctl.graph.analysis.directions import undirected
from expctl.plan.inputs import named_inputs
from expctl.plan.objective import default_objective, objective_direction, objectives
from expctl.plan.plan import Plan, known_folders, make_plan
from expctl.runs.display.summary import setting
from expctl.runs.records.history import holds_run
from expctl.sweeps.folder import OWN_FILES
from expctl.sweeps.space import Values, grid
from expctl.sweeps.sweep import Sweep

_ENOUGH_PROBLEMS = 20
_SHARED = "two trials would both write"


def _points(sweep: Sweep) -> list[Values]:
    """The values to check: a grid's trials, or a search's choices and the ends of its ranges."""
    if not sweep.is_search:
        return grid(sweep.axes)
    if not sweep.searched:
        raise Refusal.of("sweep.params", "a search needs at least one key to vary")
    first = sweep.first_values
    others = [first | {axis.key: value} for axis in sweep.axes for value in axis.extremes[1:]]
    return [first, *others] if others else [first, first]


def fresh_plan(sweep: Sweep, values: Values, folder: Path) -> Plan:
    """A trial's plan as if nothing had run yet."""
    unused = folder / "new"
    return make_plan(sweep.config(values, unused) | {"make_mode": False}, sweep.config_dir, unused)


def ranked_by(plan: Plan, sweep: Sweep) -> tuple[str | None, bool | None]:
    """A trial's objective, and whether it is maximised, as far as each is known."""
    objective = plan.settings.objective or default_objective(plan.outlines, folds=bool(sweep.folds))
    if objective is None or sweep.options.maximize is not None:
        return objective, sweep.options.maximize
    direction = objective_direction(objective, plan.outlines)
    if direction is None and sweep.only_folds and not plan.settings.objective:
        return None, None  # There is nothing to rank.
    return objective, None if direction is None else direction == "higher"


def checked_plans(sweep: Sweep, folder: Path, file: Path) -> list[Plan]:
    """The first two plans, once all have been checked, alone and against each other."""
    plans: list[Plan] = []
    problems: dict[Problem, list[Values]] = {}
    done_files: set[Path] = set()
    writers: dict[Path, int] = {}
    inputs = {file.resolve(): "run_dir"}
    points = _points(sweep)
    for number, values in enumerate(points):
        # A run that is there may have the checkpoint of a trial with other values.
        place = folder / (f"{number}.new" if holds_run(folder / str(number)) else str(number))
        try:
            plan = make_plan(sweep.config(values, place), sweep.config_dir, place)
        except Refusal as refusal:
            found = list(refusal.problems)
        else:
            plans += [plan][: 2 - len(plans)]
            found = [*_collisions(plan, number, writers), *_unfit(plan, plans[0], sweep)]
            inputs |= _inputs(plan)
            done_files |= {Path(path).resolve() for path in [plan.settings.done_file] if path}
        for problem in found:
            problems.setdefault(problem, []).append(values)
        if len(problems) > _ENOUGH_PROBLEMS:
            break
    if problems:
        raise Refusal(_located(p, trials, len(points)) for p, trials in problems.items())
    if replaced := list(_replaced(inputs, writers, done_files, sweep, folder.resolve())):
        raise Refusal(replaced)
    return plans


def _inputs(plan: Plan) -> dict[Path, str]:
    """By key, the files that a trial reads, and the data that it names without making it."""
    written = {"run_dir": str(plan.run_dir)}
    config, _ = resolve({**plan.config, **written}, known_folders(plan.config_dir) | written)
    named = {
        Path(each.path).resolve(): each.key
        for each in named_inputs(config, plan.config_dir)
        if each.kind not in ("model", "experiment") and Path(each.path).is_file()
    }
    for path in plan.writes.values():
        named.pop(Path(path).resolve(), None)
    return named | {Path(path).resolve(): key for key, path in plan.reads.items()}


def _replaced(
    inputs: Mapping[Path, str],
    writers: Mapping[Path, int],
    done_files: set[Path],
    sweep: Sweep,
    folder: Path,
) -> Iterator[Problem]:
    """The inputs of any trial, and the sweep's records, that an output would replace."""
    own, written = {*OWN_FILES, *map(str, range(sweep.size))}, {*writers, *done_files}
    for name in OWN_FILES:
        if folder / name in written:
            key = "run_dir" if folder / name in writers else "done_file"
            yield Problem(key, f"an output would overwrite {folder / name}, which the sweep writes")
    for path, key in inputs.items():
        inside = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
        if own.intersection(inside[:1]):
            yield Problem(key, f"the sweep reads {path}, and writes there; give it another run_dir")
        elif path in written and (sweep.size > 1 or path not in writers):
            yield Problem(key, f"one trial reads {path}, and another would replace it")


def _collisions(plan: Plan, number: int, writers: dict[Path, int]) -> Iterator[Problem]:
    outputs = {**plan.writes, **({"stderr": plan.settings.stderr} if plan.settings.stderr else {})}
    for key, path in outputs.items():
        if writers.setdefault(Path(path).resolve(), number) != number:
            message = f"{_SHARED} {path}; put it under ${{run_dir}}"
            yield Problem(key, message)


def _unranked(plan: Plan, first: Plan, sweep: Sweep) -> str | None:
    """Why the trial has no objective that can be set beside the first trial's."""
    (objective, maximize), known = ranked_by(plan, sweep), objectives(plan.outlines)
    listed = ", ".join(dict.fromkeys(known))
    if objective is None and known and not sweep.only_folds:
        return (
            "with no validation data a sweep must be told what to rank by; add "
            f"reader.holdout.validation=0.1, or name one of {listed}"
        )
    if objective is None:
        return "a search needs one, and no command here gives a score" if sweep.is_search else None
    source, _, node = objective.partition(".")
    validated = any(name.startswith(f"{VALIDATION}.") for name in known)
    if source not in [command.name for command in plan.commands] + [VALIDATION] * validated:
        others = f"there are {listed}" if known else "add --run to run once, with no sweep"
        return f"there is no {objective}; {others}"
    if maximize is None:
        return f"{undirected(node)}, or set sweep.maximize"
    first_objective, first_maximize = ranked_by(first, sweep)
    if first_objective not in (None, objective):
        return f"would be {first_objective} for some trials and {objective} for others; name one"
    if first_maximize not in (None, maximize):
        return f"a higher {node} is better in some trials, and a lower in others"
    return None


def _unfit(plan: Plan, first: Plan, sweep: Sweep) -> Iterator[Problem]:
    if reason := _unranked(plan, first, sweep):
        yield Problem("objective", reason)
    validated = any(name.startswith(f"{VALIDATION}.") for name in objectives(plan.outlines))
    if sweep.options.prune and not validated:
        yield Problem("sweep.prune", "needs a validation set; add reader.holdout.validation=0.1")
    if sweep.options.prune and (plan.settings.ranks or 1) > 1:
        yield Problem("sweep.prune", "works only for trials of one rank")


def _located(problem: Problem, trials: list[Values], count: int) -> Problem:
    """The problem with the values that bring it about, unless all do or it shows them."""
    shared = [key for key, value in trials[0].items() if all(t[key] == value for t in trials)]
    named = " ".join(f"{key}={setting(trials[0][key])}" for key in shared)
    is_plain = len(trials) == count or problem.key in shared or problem.message.startswith(_SHARED)
    if is_plain or not named:
        return problem
    return Problem(problem.key, f"{problem.message} (with {named})")
