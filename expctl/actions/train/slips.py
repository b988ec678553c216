"""Warnings of what trains without an error, but not as it was probably meant."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from expctl.actions.context.networks import source_for
from expctl.actions.context.preview import Preview
from expctl.core.errors import ExpctlError
from expctl.core.schedules import Curve
from expctl.data.encoders.tokens.spelling import leaders
from expctl.graph.analysis.flattening import flattened_tokens
from expctl.graph.analysis.foresight import seen_labels
from expctl.graph.model import Model
from expctl.training.duration import Duration, order_of


def warn_of_slips(preview: Preview, model: Model) -> None:
    command, declared = preview.command, preview.source.declared()
    graph = model.graph.reading({name: declared[name] for name in declared if name in model.graph})
    preview.warnings += flattened_tokens(graph)
    shifted = leaders(model.streams, command.reader)
    for criterion in dict.fromkeys([graph.criterion, *command.sgd.criteria]):
        preview.warnings += seen_labels(replace(graph, criterion=criterion), shifted)
    sections = {f"sgd.learners.{n}": each for n, each in enumerate(command.sgd.learners)}
    for section, options in {"sgd": command.sgd, **sections}.items():
        for key, curve in options:
            if isinstance(curve, Curve) and (excess := _long_warm_up(preview, model, curve)):
                preview.warn(f"{section}.{key}", f"{excess}, so it never reaches its peak")


def _long_warm_up(preview: Preview, model: Model, curve: Curve) -> str | None:
    sgd = preview.command.sgd
    if curve.warmup_steps is None:
        warm, unit = curve.warmup, "epochs"
        length = (
            sgd.max_steps / sgd.validate_every if sgd.max_steps and sgd.validate_every else None
        )
        length = length or sgd.max_epochs
    else:
        warm, unit = curve.warmup_steps, "updates"
        length = sgd.max_steps or (sgd.max_epochs or 0) * (sgd.validate_every or 0)
    if warm and not length and (duration := _duration(preview, model)):
        if unit == "epochs":
            warm, unit = duration.updates_by(warm), "updates"
        length = duration.updates_by(None)
    if not length or warm <= length:
        return None
    return f"warms up for {warm:,.10g} {unit} of a training of {length:,.10g}"


def _duration(preview: Preview, model: Model) -> Duration | None:
    """The training's length by its data, if that can be read now."""
    command, name = preview.command, preview.data_set
    if preview.problems:
        return None
    source = source_for(preview.source, model).quiet()
    streams = {n: model.streams[n] for n in preview.declared.streams(model)[name]}
    with suppress(ExpctlError):  # Other checks say what is wrong with the data.
        if all(Path(path).exists() for path in source.paths(name, streams).values()):
            seed = command.settings.seed if command.reader.shuffle else None
            order = order_of(source.open(name, streams), command.sgd, seed, command.reader.bucket)
            return Duration(command.sgd, order)
    return None
