"""Checking a sweep's trials before the first one starts."""

import logging
from collections.abc import Iterator
from pathlib import Path

from expctl.config.objective import objectives
from expctl.config.plan import Plan, make_plan
from expctl.core.errors import Problem, Refusal
from expctl.core.streams import VALIDATION
from expctl.runs.summary import setting
from expctl.sweeps.space import Values, grid
from expctl.sweeps.sweep import Sweep

log = logging.getLogger(__name__)

_ENOUGH_PROBLEMS = 20
_SHARED = "two trials would both write"


def _points(sweep: Sweep) -> list[Values]:
    """Every trial of a grid; for a search, each choice and each end of a range."""
    if not sweep.is_search:
        return grid(sweep.axes)
    if not sweep.axes:
        raise Refusal.of("sweep.params", "a search needs at least one key to vary")
    first = {axis.key: axis.extremes[0] for axis in sweep.axes}
    others = [first | {axis.key: value} for axis in sweep.axes for value in axis.extremes[1:]]
    return [first, *others] if others else [first, first]


def checked_plans(sweep: Sweep, folder: Path) -> list[Plan]:
    """The first two plans, once all have been checked, alone and against each other."""
    plans: list[Plan] = []
    problems: dict[Problem, list[Values]] = {}
    writers: dict[Path, int] = {}
    points = _points(sweep)
    for number, values in enumerate(points):
        try:
            plan = make_plan(sweep.config(values), sweep.config_dir, folder / str(number))
        except Refusal as refusal:
            found = list(refusal.problems)
        else:
            plans += [plan][: 2 - len(plans)]
            found = [*_collisions(plan, number, writers), *_unfit(plan, sweep)]
        for problem in found:
            problems.setdefault(problem, []).append(values)
        if len(problems) > _ENOUGH_PROBLEMS:
            break
    if problems:
        raise Refusal(_located(p, trials, len(points)) for p, trials in problems.items())
    return plans


def warn_of_direction(sweep: Sweep, plan: Plan) -> None:
    """A sweep minimises unless it is told otherwise, whatever early stopping does."""
    node = (sweep.objective or "").partition(".")[2]
    for command in plan.commands:
        stopping = command.sgd.early_stopping if command.action.trains else None
        watches = stopping and node == (stopping.metric or command.network.criterion)
        if stopping and watches and stopping.maximize and not sweep.options.maximize:
            log.warning(
                "sweep.maximize: early stopping maximises %s, but the lowest %s ranks first",
                node,
                sweep.objective,
            )


def _collisions(plan: Plan, number: int, writers: dict[Path, int]) -> Iterator[Problem]:
    outputs = {**plan.writes, **({"stderr": plan.settings.stderr} if plan.settings.stderr else {})}
    for key, path in outputs.items():
        if writers.setdefault(Path(path).resolve(), number) != number:
            message = f"{_SHARED} {path}; put it under ${{run_dir}}"
            yield Problem(key, message)


def _unfit(plan: Plan, sweep: Sweep) -> Iterator[Problem]:
    objective, known = plan.settings.objective, objectives(plan.outlines)
    validated = any(name.startswith(f"{VALIDATION}.") for name in known)
    sources = [command.name for command in plan.commands] + [VALIDATION] * validated
    if objective and objective.partition(".")[0] not in sources:
        others = (
            f"there are {', '.join(known)}" if known else "add --run to run once, with no sweep"
        )
        yield Problem("objective", f"there is no {objective}; {others}")
    if sweep.is_search and not (objective or known):
        yield Problem("objective", "a search needs one, and no command here gives a score")
    if sweep.options.prune and not validated:
        yield Problem("sweep.prune", "needs a validation set; add reader.holdout.validation=0.1")
    if sweep.options.prune and (plan.settings.ranks or 1) > 1:
        yield Problem("sweep.prune", "works only for trials of one rank")


def _located(problem: Problem, trials: list[Values], count: int) -> Problem:
    """Says which values bring the problem about, unless all do or the message shows it."""
    shared = [key for key, value in trials[0].items() if all(t[key] == value for t in trials)]
    named = " ".join(f"{key}={setting(trials[0][key])}" for key in shared)
    is_plain = len(trials) == count or problem.key in shared or problem.message.startswith(_SHARED)
    if is_plain or not named:
        return problem
    return Problem(problem.key, f"{problem.message} (with {named})")
