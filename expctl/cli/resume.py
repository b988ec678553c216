"""`expctl resume RUN`: continue a run or a sweep that was stopped."""

import argparse

from expctl.cli.stored import named_run


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="expctl resume",
        description="Continue a run or a sweep from its checkpoints, skipping what has finished.",
    )
    parser.add_argument("folder", metavar="RUN", help="the folder of a run or a sweep")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as ranks=2 or sgd.max_epochs=50"
    )
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    run = named_run(options.folder)
    from expctl.replay.resume import resuming
    from expctl.runner import run_plan

    with resuming(run, options.overrides) as (plan, earlier):
        finished = [entry for entry in earlier if entry.get("status") == "completed"]
        if run.status == "completed" and len(finished) == len(plan.commands):
            print(f"{run.folder} has completed; there is nothing to resume.")
        else:
            run_plan(plan, earlier=earlier)
    return 0
