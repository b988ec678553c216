"""`expctl resume RUN`: continue a run or a sweep that was stopped."""

import argparse
from pathlib import Path

from expctl.cli.stored import named_run
from expctl.core.errors import Refusal
from expctl.runs.history import brought_back, displaced_training
from expctl.runs.stored import StoredRun
from expctl.sweeps.folder import is_sweep


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="expctl resume",
        description="Continue a run or a sweep from its checkpoints, skipping what has finished.",
    )
    parser.add_argument("folder", metavar="RUN", help="the folder of a run or a sweep")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="key=value",
        help="such as ranks=2 or sgd.max_epochs=50",
    )
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    if is_sweep(Path(options.folder).expanduser()):
        return _resume_sweep(options.folder, options.overrides)
    run, overrides = named_run(options.folder), options.overrides
    trains_on = any("sgd" in text.partition("=")[0].lstrip("+~").split(".") for text in overrides)
    if run.status != "running" and (
        place := displaced_training(run.folder, finished_too=trains_on)
    ):
        print(f"Resuming the training in {place}, since later runs in the folder did not train it.")
        with brought_back(run.folder, place):
            return _resume_run(named_run(run.folder), overrides)
    return _resume_run(run, overrides)


def _resume_run(run: StoredRun, overrides: list[str]) -> int:
    from expctl.launch import launch
    from expctl.replay.resume import resuming

    with resuming(run, overrides) as (plan, earlier):
        finished = [entry for entry in earlier if entry.get("status") == "completed"]
        marked = Path(plan.settings.done_file or ".").exists()
        if run.status == "completed" and len(finished) == len(plan.commands) and marked:
            print(f"{run.folder} has completed; there is nothing to resume.")
        else:
            launch(plan, earlier=earlier)
    return 0


def _resume_sweep(folder: str, overrides: list[str]) -> int:
    from expctl.sweeps.resume import resume_sweep

    if overrides:
        raise Refusal.of(overrides[0], "a sweep resumes as it was frozen, with no overrides")
    resume_sweep(folder)
    return 0
