"""The keys that hold for a whole run."""

from typing import Any

from expctl.core.settings import Settings
from expctl.importers.cntk.classic import Section, Value, as_number
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.variables import Variables


def convert_settings(config: Section, blocks: list[Section], variables: Variables) -> Keys:
    """CNTK lets each command have its own device and log level; here the first command's hold."""
    settings = Keys(config, variables)
    precisions = {"float": None, "double": "double"}
    settings.take(
        {"precision": "precision", "type": "precision"}, lambda value: value.choice(precisions)
    )
    settings.take({"deviceId": "device"}, _device, blocks[0])
    settings.take({"numCPUThreads": "cpu_threads"}, variables.number)
    settings.take({"makeMode": "make_mode"}, Value.flag, blocks[0])
    settings.flags(
        parallelTrain="parallel_train",
        progressTracing="progress_tracing",
        timestamping="timestamping",
    )
    settings.take({"traceLevel": "trace_level"}, lambda value: value.integer() or None, blocks[0])
    logs = {"stderr": "stderr", "DoneFile": "done_file"}
    settings.take(
        logs,
        lambda v: variables.path(v) if v.text(missing=lambda _: "?") not in ("", "-") else None,
    )
    for key in ("deviceId", "makeMode", "traceLevel", "precision"):
        first = (config if key == "precision" else blocks[0]).find(key)
        for own in filter(None, (section.own(key) for section in (config, *blocks))):
            if first is None or own.raw != first.raw:
                own.note("no effect; one value holds for the whole run")
    settings.check(Settings)
    return settings


def _device(value: Value) -> Any:
    text = value.text(missing=lambda _: "?").lower()
    if text == "?":
        value.note(f"{value.raw} is not defined, so the device is chosen automatically")
    if text in ("?", "auto"):
        return None
    return "cpu" if text == "cpu" or as_number(text) == -1 else value.integer()
