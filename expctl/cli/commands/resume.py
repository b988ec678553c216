"""`expctl resume RUN`: continue a run or a sweep that was stopped."""

from pathlib import Path

from expctl.cli.arguments import ResumeArguments
from expctl.cli.launching import launching
from expctl.cli.stored_runs import named_run
from expctl.core.errors import Refusal
from expctl.runs.records.history import brought_back, displaced_training
from expctl.runs.records.notes import noted
from expctl.runs.records.stored import StoredRun
from expctl.runs.records.trials import is_sweep


def main(arguments: ResumeArguments) -> int:
    if not is_sweep(folder := Path(arguments.folder).expanduser()):
        named_run(folder)
    with launching(arguments) as notes, noted(folder.resolve(), notes):
        return _resume(arguments)


def _resume(arguments: ResumeArguments) -> int:
    if is_sweep(Path(arguments.folder).expanduser()):
        return _resume_sweep(arguments.folder, arguments.overrides)
    run, overrides = named_run(arguments.folder), arguments.overrides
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
        message = "a sweep resumes as it was frozen, with no overrides"
        if overrides[0].lstrip("+").startswith(("sweep.confirm", "sweep.trials", "sweep.workers")):
            message += f"; add it to the sweep's own command, with run_dir={folder}"
        raise Refusal.of(overrides[0], message)
    resume_sweep(folder)
    return 0
