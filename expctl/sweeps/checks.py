"""Checking a sweep's trials before the first one starts."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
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
from expctl.sweeps.sample import CHECKED, sample, telling_values
from expctl.sweeps.space import Values
from expctl.sweeps.sweep import LEADERS, Sweep
from expctl.sweeps.trials import canonical, is_seed
from expctl.sweeps.turns.ladder import first_rung, worth_pausing

_ENOUGH_PROBLEMS = 20
_SHARED = "two trials would both write"


def _points(sweep: Sweep) -> list[Values]:
    """The values to check: a grid's trials, or a search's choices and the ends of its ranges."""
    if not sweep.is_search:
        return sweep.grid()
    if not sweep.searched:
        raise Refusal.of("sweep.params", "a search needs at least one key to vary")
    first = sweep.first_values
    others = [first | {axis.key: value} for axis in sweep.axes for value in telling_values(axis)]
    others = [values for values in others if canonical(values) != canonical(first)]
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


@dataclass
class Checked:
    """What the checks of a sweep's trials have found so far."""

    first: Plan | None = None
    count: int = 0
    problems: dict[Problem, list[Values]] = field(default_factory=dict)
    inputs: dict[Path, str] = field(default_factory=dict)
    writers: dict[Path, int] = field(default_factory=dict)
    done_files: set[Path] = field(default_factory=set)
    highest_seed: int = 0
    longest: int = 0
    """The most epochs of a training, or a great many where that depends on the data."""
    writes_outside: bool = False
    """Whether some trial writes a file outside its own folder."""

    def add(self, sweep: Sweep, values: Values, folder: Path, number: int) -> Plan | None:
        """Check one trial, alone and against those before it."""
        # A run that is there may have the checkpoint of a trial with other values.
        place = folder / (f"{number}.new" if holds_run(folder / str(number)) else str(number))
        plan = None
        try:
            plan = make_plan(sweep.config(values, place), sweep.config_dir, place)
        except Refusal as refusal:
            found = list(refusal.problems)
        else:
            self.first = self.first or plan
            self._note(plan)
            found = [*_collisions(plan, number, self.writers), *_unfit(plan, self.first, sweep)]
        self.count += 1
        for problem in found:
            self.problems.setdefault(problem, []).append(values)
        return plan

    def prune_after(self, sweep: Sweep) -> int:
        """`sweep.prune_after`, with its default worked out."""
        if sweep.options.prune_after is not None:
            return sweep.options.prune_after
        return first_rung(self.longest if sweep.halves and self.longest < sys.maxsize else None)

    def _note(self, plan: Plan) -> None:
        self.inputs |= _inputs(plan)
        self.done_files |= {Path(path).resolve() for path in [plan.settings.done_file] if path}
        self.highest_seed = max(self.highest_seed, plan.settings.seed)
        epochs = (c.sgd.known_epochs or sys.maxsize for c in plan.commands if c.trains)
        self.longest = max([self.longest, *epochs])
        own = plan.run_dir.resolve()
        paths = (Path(path).resolve() for path in _outputs(plan).values())
        self.writes_outside |= not all(path.is_relative_to(own) for path in paths)


def check_trials(sweep: Sweep, folder: Path, file: Path, *, every_trial: bool) -> Checked:
    """Check the trials, or refuse them with all that was found."""
    if refused := list(_option_problems(sweep)):
        raise Refusal(refused)
    checked, points = Checked(inputs={file.resolve(): "run_dir"}), _points(sweep)
    numbers = set(range(len(points)))
    first = numbers if every_trial or sweep.is_search else _sampled(sweep, points, folder)
    for number in [*sorted(first), *sorted(numbers - first)]:
        # Only a file outside the trials' own folders could be another trial's too.
        enough = number not in first and (checked.problems or not checked.writes_outside)
        if enough or len(checked.problems) > _ENOUGH_PROBLEMS:
            break
        checked.add(sweep, points[number], folder, number)
    if sweep.options.confirm and not checked.problems:
        _check_new_seed(sweep, checked, points[0], folder, max(sweep.size, len(points)))
    if checked.problems:
        raise Refusal(_located(p, trials, checked.count) for p, trials in checked.problems.items())
    if refused := [*_replaced(checked, sweep, folder.resolve()), *_too_short(checked, sweep)]:
        raise Refusal(refused)
    return checked


def _sampled(sweep: Sweep, points: list[Values], folder: Path) -> set[int]:
    """The first two trials, a sample, and those whose folder holds something other than a run."""
    if len(points) <= CHECKED:
        return set(range(len(points)))
    numbers = {canonical(values): number for number, values in enumerate(points)}
    taken = (n for n in range(len(points)) if (folder / str(n)).exists())
    foreign = (n for n in taken if not holds_run(folder / str(n)))
    return {0, 1, *(numbers[canonical(values)] for values in sample(sweep.axes)), *foreign}


def _option_problems(sweep: Sweep) -> Iterator[Problem]:
    seeds = [axis.key for axis in sweep.searched if is_seed(axis.key)]
    compares = len(seeds) < len(sweep.searched)
    for key, is_set in (("sweep.prune", sweep.halves), ("sweep.confirm", sweep.options.confirm)):
        if is_set and not compares:
            yield Problem(key, "chooses among values, and no key but seeds and folds is swept")
    if sweep.halves and sweep.is_search and seeds:
        message = "would be drawn like any key, and halving would pick the luckiest"
        yield Problem(seeds[0], f"{message}; leave it out, and set sweep.confirm=3")


def _check_new_seed(
    sweep: Sweep, checked: Checked, values: Values, folder: Path, number: int
) -> None:
    """Check a trial that would confirm a leader. It must not write over the leader's files."""
    highest = checked.highest_seed
    plan = checked.add(sweep, values | {"seed": highest + 1}, folder, number)
    checked.highest_seed = highest
    if plan and ranked_by(plan, sweep)[0] is None:
        raise Refusal.of("sweep.confirm", "needs an objective, and no command here gives a score")


def _too_short(checked: Checked, sweep: Sweep) -> Iterator[Problem]:
    first = checked.prune_after(sweep) or 1
    if sweep.halves and not worth_pausing(first, checked.longest):
        message = f"halving first compares after epoch {first}, and trials end at {checked.longest}"
        advice = "lower sweep.prune_after, or make epochs shorter with sgd.validate_every"
        yield Problem("sweep.prune", f"{message}; {advice}")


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


def _replaced(checked: Checked, sweep: Sweep, folder: Path) -> Iterator[Problem]:
    """The inputs of any trial, and the sweep's records, that an output would replace."""
    inputs, writers = checked.inputs, checked.writers
    trials = sweep.size + LEADERS * sweep.options.confirm * sweep.seeds
    own, written = {*OWN_FILES, *map(str, range(trials))}, {*writers, *checked.done_files}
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


def _outputs(plan: Plan) -> dict[str, str]:
    return {**plan.writes, **({"stderr": plan.settings.stderr} if plan.settings.stderr else {})}


def _collisions(plan: Plan, number: int, writers: dict[Path, int]) -> Iterator[Problem]:
    for key, path in _outputs(plan).items():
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
