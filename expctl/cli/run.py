"""`expctl [FILE] [key=value ...]`: run an experiment, or a sweep of it."""

import argparse
from importlib import metadata

from expctl.cli.arguments import Request, add_experiment_arguments, read_request
from expctl.cli.main import SUBCOMMANDS
from expctl.config.plan import make_plan
from expctl.core.errors import Refusal

_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="expctl",
        usage="expctl [FILE.yaml] [key=value ...] [group=option ...] [flags]\n"
        f"       expctl {{{','.join(SUBCOMMANDS)}}} ...",
        description="Run a neural-network experiment from one YAML file, or the bundled one.",
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-h", "--help", action="store_true", help="this help; `--help sgd` explains those keys")
    add_experiment_arguments(parser)
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="print the composed config")
    add("-p", "--package", metavar="KEY", help="with --cfg: only this part")
    add("--resolve", action="store_true", help="with --cfg: resolve every interpolation")
    add(
        "-i", "--info", nargs="?", const="all", choices=_INFO, metavar="WHAT", help=", ".join(_INFO)
    )
    add("-sc", "--shell-completion", action="store_true", help="with install=bash, zsh or fish")
    add("--hydra-help", action="store_true", help="the hydra.* keys and groups that apply")
    add("--version", action="store_true", help="print the version")
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    if options.version:
        print(f"expctl {metadata.version('expctl')}")
    elif options.shell_completion:
        from expctl.cli.completion import complete

        complete(options.words, parser())
    elif options.help or options.hydra_help:
        from expctl.cli.help import print_help

        print_help(options, parser())
    elif options.cfg or options.info:
        from expctl.cli.show import show

        show(options, read_request(options))
    elif options.resolve or options.package:
        raise Refusal.of("--resolve" if options.resolve else "--package", "goes with --cfg job")
    else:
        return _run(read_request(options))
    return 0


def _run(request: Request) -> int:
    if request.is_sweep:
        from expctl.sweeps.run import start_sweep

        start_sweep(request.composer, request.overrides)
        return 0
    config = request.composer.compose(request.overrides).config
    plan = make_plan(config, request.composer.config_dir)
    from expctl.launch import launch

    launch(plan)
    return 0
