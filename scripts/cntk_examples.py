"""Import every example of a CNTK checkout that defines a network, and print what came of each.

    python scripts/cntk_examples.py PATH_OF_CNTK [--keep FOLDER] [--train PATTERN]

A file counts as converted when its YAML passes `expctl check`, but for missing data files.
"""

import argparse
import contextlib
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import expctl
from expctl.config.compose import compose
from expctl.core.errors import ExpctlError, Refusal
from expctl.data.source import Source
from expctl.graph.language.builder import build_graph
from expctl.importers.cntk.configs import import_config
from expctl.plan.blocks import BlockReader
from expctl.plan.plan import make_plan, resolved_config

BUILDER = re.compile(r"^[^#\n]*(Simple|NDL|BrainScript)NetworkBuilder", re.MULTILINE)
NO_FILE = re.compile(r"does not exist|there is no (such )?file")
# What the recipes of the AMI example pass on CNTK's command line. Their paths are not opened.
AMI = ["featDim=560", "labelDim=2053", "numThreads=1", "ndlfile=dnn_3layer.ndl"]
AMI += ["action=TrainDNN", "command=TrainModel"]
# The test results in the examples' README files.
STATED = {
    "01_OneHidden": "errs 0.0176",
    "02_OneConv": "errs 0.0122",
    "03_OneConvDropout": "errs 0.0110",
    "04_OneConvBN": "errs 0.0096",
    "05_OneConvRegr": "rmse 0.05",
    "07_Deconvolution_BS": "rmse 0.223",
}


def examples(checkout: Path) -> list[Path]:
    files = (f for part in ("Examples", "Tutorials") for f in (checkout / part).rglob("*.cntk"))
    return sorted(f for f in files if BUILDER.search(f.read_text(errors="replace")))


def overrides_of(source: Path) -> list[str]:
    if "AMI" not in source.parts:
        return []
    return AMI if "$command$" in source.read_text() else AMI[:-1]


def count_parameters(target: Path, missing: list[str]) -> int:
    """Of the networks in an experiment file, which are validated on the way."""
    config = compose(target, [f"vars.{name}=x" for name in missing])
    try:
        make_plan(config, target.parent)
    except Refusal as refusal:
        if problems := [p for p in refusal.problems if not NO_FILE.search(p.message)]:
            raise Refusal(problems) from None
    blocks = BlockReader(resolved_config(config, target.parent))
    graphs = [
        build_graph(command.network, Source(command.reader, "float").declared())
        for command in blocks.commands
        if command.action_name == "train"
    ]
    return sum(node.size for graph in graphs for node in graph.parameters)


def trained(source: Path, target: Path, experiment: dict) -> str:
    """Train and test, writing nothing into the checkout, and give the last figures."""
    names = [
        name for name in experiment["command"] if experiment[name]["action"] in ("train", "test")
    ]
    overrides = {"command": names, "run_dir": str(target.with_suffix("")), "stderr": None}
    overrides["model_path"] = str(target.with_suffix(".safetensors"))
    try:
        metrics = expctl.run(target, overrides, quiet=True).results[-1].metrics
    except ExpctlError as error:
        return f"not trained: {str(error).splitlines()[0]}"
    figures = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
    return figures + (f"; stated: {STATED[source.stem]}" if source.stem in STATED else "")


def outcome(source: Path, target: Path, train: bool = False) -> tuple[str, str]:
    try:
        imported = import_config(source, target, overrides_of(source))
    except Refusal as refusal:
        problem = refusal.problems[0]
        return "refused", f"{Path(problem.key).name}: {problem.message.partition('; known are')[0]}"
    try:
        detail = f"{count_parameters(target, imported.missing):,} parameters"
    except Refusal as refusal:
        return "INVALID", str(refusal).splitlines()[0]
    return "converted", detail + (
        f"; {trained(source, target, imported.experiment)}" if train else ""
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the YAML files here")
    parser.add_argument("--train", metavar="PATTERN", help="also train the files whose paths match")
    options = parser.parse_args()
    checkout, counts = options.checkout.absolute(), Counter[str]()
    print("| file | result | detail |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        for source in examples(checkout):
            name = source.relative_to(checkout)
            train = bool(options.train and re.search(options.train, str(name)))
            with contextlib.chdir(source.parent):
                result, detail = outcome(source, folder / name.with_suffix(".yaml"), train)
            counts[result] += 1
            print(f"| {name} | {result} | {detail} |", flush=True)
    print("\n" + ", ".join(f"{n} {result}" for result, n in counts.items()), f"of {counts.total()}")
    return 1 if counts["INVALID"] else 0


if __name__ == "__main__":
    sys.exit(main())
