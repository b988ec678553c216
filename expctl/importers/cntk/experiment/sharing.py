"""One `reader` for many commands, each of which holds only what differs."""

from typing import Any

from expctl.data.options import ReaderOptions, StreamOptions
from expctl.importers.cntk.experiment.images import NEED_RATIO, RATIOS, TRAINING_ONLY
from expctl.importers.cntk.experiment.keys import Keys

Config = dict[str, Any]


def add_validation(section: Keys, validation: Keys) -> None:
    """The `cvReader` becomes a data set of the training reader."""
    place = validation.section.place
    changes = _differences(section, validation, training=False)
    changed = {key for keys in changes.get("streams", {}).values() for key in keys}
    if changed - RATIOS - NEED_RATIO or "format" in changes:
        raise place.error(f"{validation.section.name} must describe its streams as reader does")
    if "streams" in changes:
        remark = "validation takes the centre at the training reader's largest ratio"
        validation.section.note(remark)
    section["files"]["validation"] = validation["files"]["validation"]


def _differences(base: Config, own: Config, *, training: bool) -> Config:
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
    if streams:
        changes["streams"] = streams
    return changes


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
        own = _differences(base, reader, training=trains)
        others = {
            name: at for name, at in reader["files"].items() if files.setdefault(name, at) != at
        }
        if others:
            own["files"] = {
                name: dict.fromkeys(files[name]) | at if isinstance(at, dict) else at
                for name, at in others.items()
            }
        if own:
            block["reader"] = own
    for block, reader, trains in readers:
        if trains and "validation" in files.keys() - reader["files"].keys():
            block.setdefault("reader", {}).setdefault("files", {})["validation"] = None
    return {**base, "files": files}
