"""`expctl [FILE] [key=value ...]`: run an experiment, or a sweep of it."""

from importlib import metadata

from expctl.cli.arguments import RunArguments
from expctl.cli.launching import launching
from expctl.cli.request import ExperimentRequest, read_request
from expctl.core.errors import Refusal
from expctl.plan.plan import make_plan
from expctl.runs.records.notes import Notes


def main(arguments: RunArguments) -> int:
    if arguments.version:
        print(f"expctl {metadata.version('expctl')}")
    elif arguments.shell_completion:
        from expctl.cli.completion import complete

        complete(arguments.words)
    elif arguments.help or arguments.hydra_help:
        from expctl.cli.help import print_help

        print_help(arguments)
    elif arguments.cfg or arguments.info:
        from expctl.cli.composed_config import show_composed

        show_composed(arguments, read_request(arguments))
    elif arguments.resolve or arguments.package:
        raise Refusal.of("--resolve" if arguments.resolve else "--package", "goes with --cfg job")
    else:
        with launching(arguments) as notes:
            return _run(read_request(arguments), notes)
    return 0


def _run(request: ExperimentRequest, notes: Notes) -> int:
    if request.is_sweep:
        from expctl.sweeps.run import start_sweep

        start_sweep(request.composer, request.overrides, notes)
        return 0
    config = request.composer.compose(request.overrides).config
    plan = make_plan(config, request.composer.config_dir)
    from expctl.launch import launch

    launch(plan, notes=notes)
    return 0
