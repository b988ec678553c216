"""A reader's streams as the network needs them, and one `reader` for many commands."""

from math import prod
from typing import Any

from expctl.cntk.experiment.images import NEED_RATIO, RATIOS, TRAINING_ONLY
from expctl.cntk.experiment.keys import Keys
from expctl.cntk.experiment.readers import Reader
from expctl.cntk.network.description import Network
from expctl.cntk.network.parameters import Input
from expctl.cntk.network.terms import Const, Word
from expctl.core.streams import Shape
from expctl.data.options import ReaderOptions, StreamOptions
from expctl.data.source import Source

Config = dict[str, Any]


def _feeding(reader: Reader, given: Input) -> str | None:
    spelled = (name for name in reader.streams if name.lower() == given.spelling.lower())
    return next(spelled, None)


def connect(reader: Reader, network: Network) -> None:
    """Tell the network which of its inputs get pictures, which our reader does not make planes."""
    for given in network.inputs():
        given.pixels |= _feeding(reader, given) in reader.planar


def reader_section(reader: Reader, network: Network | None, data_set: str) -> Keys:
    """Call when the network has been written."""
    section = Keys(reader.section, reader.variables)
    section.update(format=reader.format, files={data_set: reader.location}, **reader.options)
    streams = section["streams"] = Keys(reader.section, reader.variables)
    if network is None:
        for name, keys in reader.streams.items():
            streams[name] = _for_unknown_model(reader, name, keys)
    else:
        for given in network.inputs():
            if reader.format == "cbf" and not _feeding(reader, given):
                reader.streams[given.spelling] = Keys(reader.section, reader.variables)
            if spelled := _feeding(reader, given):
                streams[given.name] = _for_input(reader, spelled, given, network)
        for name, keys in reader.streams.items():
            if not any(keys is used for used in streams.values()):
                keys.section.sources.note(
                    keys.section.place, f"{name}: no effect; no input reads it"
                )
    section.check(ReaderOptions)
    source = Source(ReaderOptions.model_validate(reader.variables.resolved(section)), 0, "float")
    for problem in source.problems(data_set, streams):
        raise reader.section.place.error(
            f"{reader.section.name}: as {problem.key}, {problem.message}"
        )
    return section


def _for_unknown_model(reader: Reader, name: str, keys: Keys) -> Keys:
    if name in reader.planar:
        keys.update(shape=[keys["shape"][2], *keys["shape"][:2]], channels_first=True)
        advice = (
            "read as planes, for an imported model; for one trained here, remove channels_first"
        )
        keys.section.sources.note(keys.section.place, f"{name}: {advice} and put the channels last")
    if reader.sequences and reader.format != "text":
        keys["sequence"] = True
    return keys


def _for_input(reader: Reader, name: str, given: Input, network: Network) -> Keys:
    keys, wanted = reader.streams[name], tuple(size.integer() for size in given.sizes)
    offered: Shape = tuple(reader.variables.resolved(keys.get("shape", list(wanted))))
    if prod(offered) != prod(wanted) or (given.pixels and offered != wanted):
        raise keys.section.place.error(
            f"{name} gives {list(offered)}, but its input is {list(wanted)}"
        )
    if given.pixels != (name in reader.planar):
        raise keys.section.place.error(f"{name} must be read in the same way by every command")
    if offered != wanted or "shape" not in keys:
        keys["shape"] = [_written(size) for size in given.sizes]
    if name != given.name and reader.format in ("ctf", "cbf"):
        keys.setdefault("alias", name)
    if isinstance(reader.location, dict) and name in reader.location:
        reader.location[given.name] = reader.location.pop(name)
    stepped = given.axis in network.sequences if network.sequences else reader.sequences
    if stepped and reader.format != "text":
        keys["sequence"] = getattr(given.axis, "name", True)
    return keys


def _written(size: Const) -> Any:
    while not isinstance(size.origin, Word) and (inner := getattr(size.origin, "inner", None)):
        size = inner
    return size.origin.text if isinstance(size.origin, Word) else size.integer()


def add_validation(section: Keys, validation: Keys) -> None:
    """The `cvReader` becomes a data set of the training reader."""
    place = validation.section.place
    changes = differences(section, validation, training=False)
    changed = {key for keys in changes.get("streams", {}).values() for key in keys}
    if changed - RATIOS - NEED_RATIO or "format" in changes:
        raise place.error(f"{validation.section.name} must describe its streams as reader does")
    if "streams" in changes:
        remark = "validation takes the centre at the training reader's largest ratio"
        validation.section.sources.note(place, f"{validation.section.name}: {remark}")
    section["files"]["validation"] = validation["files"]["validation"]


def differences(base: Config, own: Config, *, training: bool) -> Config:
    """What a block must say to get `own` when the top level has `base`, files aside."""

    def changed(old: Config, new: Config, fields: Any) -> Config:
        idle = set() if training else {"shuffle", *TRAINING_ONLY}
        if not new.keys() & RATIOS:
            idle -= NEED_RATIO
        keys = [key for key in {**new, **old} if key not in ("files", "streams", *idle)]
        return {
            key: new.get(key, fields[key].default) for key in keys if old.get(key) != new.get(key)
        }

    changes = changed(base, own, ReaderOptions.model_fields)
    streams = {
        name: changed(base["streams"].get(name, {}), keys, StreamOptions.model_fields)
        for name, keys in own["streams"].items()
    }
    streams = {name: keys for name, keys in streams.items() if keys}
    return changes | ({"streams": streams} if streams else {})


def share(readers: list[tuple[Config, Keys, bool]]) -> Config | None:
    """Give each block what it needs of its reader, and return the top level's, if one serves all.

    With each block come its reader and whether it trains.
    """
    if len({reader["format"] for _, reader, _ in readers}) != 1:
        for block, reader, _ in readers:
            block["reader"] = reader
        return None
    base = next((reader for _, reader, trains in readers if trains), readers[0][1])
    files: Config = {}
    for block, reader, trains in readers:
        own = differences(base, reader, training=trains)
        others = {
            name: at for name, at in reader["files"].items() if files.setdefault(name, at) != at
        }
        if others:
            own["files"] = {
                name: dict.fromkeys(files[name]) | at if isinstance(at, dict) else at
                for name, at in others.items()
            }
        block.update({"reader": own} if own else {})
    for block, reader, trains in readers:
        if trains and "validation" in files.keys() - reader["files"].keys():
            block.setdefault("reader", {}).setdefault("files", {})["validation"] = None
    return {**base, "files": files}
