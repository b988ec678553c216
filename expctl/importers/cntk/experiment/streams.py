"""A reader's streams as the network needs them."""

from math import prod
from typing import Any

from expctl.core.streams import Shape
from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.readers import Reader
from expctl.importers.cntk.network.description import Network
from expctl.importers.cntk.network.parameters import Input
from expctl.importers.cntk.network.terms import Const, Word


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
                keys.section.note("no effect; no input reads it", name)
    section.check(ReaderOptions)
    source = Source(ReaderOptions.model_validate(reader.variables.resolved(section)), "float")
    if problems := source.problems(data_set, streams):
        raise reader.section.error(f"as {problems[0].key}, {problems[0].message}")
    return section


def _for_unknown_model(reader: Reader, name: str, keys: Keys) -> Keys:
    if name in reader.planar:
        keys.update(shape=[keys["shape"][2], *keys["shape"][:2]], channels_first=True)
        advice = "for one trained here, remove channels_first and put the channels last"
        keys.section.note(f"read as planes, for an imported model; {advice}")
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
