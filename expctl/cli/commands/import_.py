"""`expctl import`: convert a pretrained model, or a CNTK config or model."""

import shlex
import sys
from pathlib import Path

from expctl.cli.arguments import ImportArguments
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import YAML_SUFFIXES, write_file
from expctl.core.foreign_tensors import ONLY_VALUES, foreign_kind
from expctl.core.wording import counted

_CONFIG_SUFFIXES = (".cntk", ".config", ".cfg", ".conf")


def main(arguments: ImportArguments) -> int:
    if arguments.source.startswith("hf:") or Path(arguments.source[:255]).is_dir():
        _pretrained(arguments)
    else:
        _cntk(arguments)
    return 0


def _pretrained(arguments: ImportArguments) -> None:
    from expctl.importers.huggingface.conversion import Conversion, tokenizer_path

    source = arguments.source
    if arguments.overrides or arguments.cntk_weights:
        raise Refusal.of(source, "name=value and --cntk-weights are for CNTK's configs")
    name = Path(source.removeprefix("hf:").partition("@")[0]).resolve().name
    target = arguments.output or Path(f"{name}.yaml")
    if target.suffix not in YAML_SUFFIXES:
        raise Refusal.of(str(target), "an experiment's name ends in .yaml")
    weights = target.with_suffix(".safetensors")
    for path in (target, weights, tokenizer_path(weights)):
        if path.exists():
            raise Refusal.of(str(path), "exists; remove it, or name another experiment with -o")
    try:
        conversion = Conversion.of(source)
        experiment = conversion.experiment(weights)
        model = conversion.save(weights)
    except ExpctlError as error:
        raise Refusal.of(source, str(error)) from error
    write_file(target, experiment)
    count = sum(node.size for node in model.graph.parameters)
    print(f"Wrote {target} and {weights}, with {count:,} parameters of {model.pretrained}.")
    if "image" in model.streams:
        print(f"Next: expctl predict {shlex.quote(str(weights))} PICTURES")
    elif not model.streams["tokens"].labels:
        print("It has no tokenizer.json or vocab.txt, so it takes the numbers of tokens.")
    elif "next" in model.streams:
        print(f"Next: expctl {shlex.quote(str(target))} 'generate.prompt=Once upon a time'")
    else:
        print(f"Next: expctl predict {shlex.quote(str(weights))} TEXTS.txt")


def _cntk(arguments: ImportArguments) -> None:
    first, *more = arguments.source.removeprefix("configFile=").split("+")
    source = Path(arguments.source) if Path(arguments.source[:255]).is_file() else Path(first)
    overrides = [
        f"include={name}" for name in more if str(source) == str(Path(first))
    ] + arguments.overrides
    if source.suffix.lower() in (".bs", ".ndl", ".mel"):
        raise Refusal.of(str(source), "is a part of a config; import the .cntk file that names it")
    if not source.is_file():
        raise Refusal.of(str(source), "there is no such file; a model on the hub is hf:NAME")
    if found := ONLY_VALUES if source.suffix == ".safetensors" else foreign_kind(source):
        raise Refusal.of(str(source), found)
    output = arguments.output
    is_config = source.suffix.lower() in _CONFIG_SUFFIXES or (
        output and output.suffix in YAML_SUFFIXES
    )
    target = output or Path(source.stem + (".yaml" if is_config else ".safetensors"))
    if target.exists() and (target.samefile(source) or not output):
        raise Refusal.of(str(target), "exists; name the file to write with -o")
    suffixes = YAML_SUFFIXES if is_config else (".safetensors",)
    if target.is_file() and target.resolve().suffix not in suffixes:
        message = f"is no {suffixes[0]} file, and this would overwrite it; name another with -o"
        raise Refusal.of(str(target), message)
    if is_config and not target.exists() and any(target.with_suffix(".weights").glob("*.npy")):
        message = "holds arrays that this would overwrite; name another experiment with -o"
        raise Refusal.of(str(target.with_suffix(".weights")), message)
    for word in overrides:
        if "=" not in word:
            raise Refusal.of(word, "is not of the form name=value")
    if is_config:
        _config(source, target, overrides, arguments.cntk_weights)
    elif overrides or arguments.cntk_weights:
        raise Refusal.of(
            str(source), "is taken for a model; name=value and --cntk-weights are for configs"
        )
    else:
        from expctl.importers.cntk.model import import_model

        graph = import_model(source, target).graph
        inputs = ", ".join(node.name for node in graph if node.is_input)
        print(f"Wrote {target}\n  inputs: {inputs}\n  outputs: {', '.join(graph.outputs)}")


def _config(source: Path, target: Path, overrides: list[str], cntk_weights: bool) -> None:
    from expctl.importers.cntk.configs import import_config

    if target.suffix not in YAML_SUFFIXES:
        raise Refusal.of(str(target), "an experiment's name ends in .yaml")
    imported = import_config(source, target, overrides, cntk_weights=cntk_weights)
    for remark in imported.remarks:
        print(remark, file=sys.stderr)
    count, folder = len(imported.arrays), target.with_suffix(".weights")
    arrays = f" and {counted(count, 'array')} in {folder}/" if count else ""
    needed = "".join(f" vars.{name}=..." for name in imported.missing)
    print(f"Wrote {target}{arrays}. Next: expctl check {target}{needed}")
