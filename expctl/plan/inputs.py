"""Every file that an experiment names as an input, in any block, whether that runs or not."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from expctl.actions import ALIASES
from expctl.config.merge import merged
from expctl.config.schema import Experiment
from expctl.config.tree import Config, KeyPath
from expctl.config.validation import validate
from expctl.core.errors import ExpctlError
from expctl.core.files import YAML_SUFFIXES
from expctl.data.options import ReaderOptions
from expctl.data.source import Source

Kind = Literal["data", "labels", "values", "model", "experiment"]

_MODEL_KEYS = ("model_path", "init_from", "original_model_path")
_QUOTED = re.compile(r"""(["'])(.+?)\1""")


@dataclass(frozen=True)
class Input:
    """A file that a key names for reading."""

    key: str
    path: str
    kind: Kind


def kind_of(key: str) -> Kind:
    """What the file of a dotted key holds."""
    *outer, last = key.split(".")
    if "files" in outer:
        return "data"
    if "network" in outer or "load" in outer:
        return "values"
    if last == "label_mapping_file":
        return "labels"
    return "model" if last in _MODEL_KEYS or "init_from" in outer else "data"


def named_inputs(config: Config, config_dir: str | Path) -> Iterator[Input]:
    """The inputs that a resolved config names, and the experiment files beside it."""
    for path, text in _texts(config, ()):
        key = ".".join(path)
        if path[0] in ("vars", "sweep"):
            continue
        if "network" in path[:2] or ("steps" in path and {"add", "replace"} & {*path}):
            # A `file=` argument can come through a macro or a var, so any text may be one.
            quoted = [match[2] for match in _QUOTED.finditer(text)]
            for name in [text, *quoted] if "vars" in path else quoted:
                if os.path.isfile(name := os.path.expanduser(name)):  # noqa: PTH111, PTH113
                    yield Input(key, name, "values")
        elif _is_input_key(path, config):
            yield Input(key, os.path.expanduser(text), kind_of(key))  # noqa: PTH111
    for suffix in YAML_SUFFIXES:
        for file in Path(config_dir).glob(f"*{suffix}"):
            yield Input("an experiment", str(file), "experiment")


def listed_inputs(config: Config) -> Iterator[Input]:
    """The files in each reader's folders, and those that its maps and scripts list."""
    top = config.get("reader")
    sections = {"reader": top} | {
        f"{name}.reader": merged(top, block["reader"], ("reader",))
        for name, block in config.items()
        if name not in Experiment.model_fields and isinstance(block, dict) and block.get("reader")
    }
    seen = set()
    for prefix, section in sections.items():
        if (reader := validate(ReaderOptions, section, ("reader",))[0]) is None:
            continue
        for data_set, location in reader.files.items():
            if (place := (reader.format, str(location))) not in seen:
                seen.add(place)
                key = f"{prefix}.files.{data_set}"
                yield from (Input(key, path, "data") for path in _listed(reader, data_set))


def _listed(reader: ReaderOptions, data_set: str) -> list[str]:
    location = reader.files[data_set]
    if isinstance(location, str) and os.path.isdir(location):  # noqa: PTH112
        return list(files_in(location))
    with suppress(ExpctlError):  # A command that reads the list says what is wrong with it.
        return Source(reader, "float").listing(data_set, ())
    return []


def files_in(folder: str | Path) -> Iterator[str]:
    """The files under a folder, through links too."""
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
        else:
            visited.add(real)
            yield from (os.path.join(parent, name) for name in names)  # noqa: PTH118


def _texts(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts(item, (*path, str(key)))
    elif isinstance(value, str):
        yield path, value


def _is_input_key(path: KeyPath, config: Config) -> bool:
    *outer, last = path
    if last == "dbn_path" and len(outer) == 1:  # It is `export_dbn`'s output.
        actions = _texts(config[path[0]].get("action", path[0]), ())
        return any(ALIASES.get(name, name) == "convert_dbn" for _, name in actions)
    if "init_from" in outer:
        return path[-2:] == ("init_from", "path")
    if last in (*_MODEL_KEYS, "input_path") or (last.endswith("_file") and outer):
        return True
    return ("reader" in outer and "files" in outer) or ("steps" in outer and "load" in outer)
