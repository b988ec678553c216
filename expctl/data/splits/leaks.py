"""Keeps what a model was trained on out of the data sets that are held out from it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.lineage import TrainedOn
from expctl.core.streams import Array
from expctl.data.splits.divider import Divider
from expctl.data.splits.marks import SAMPLE_SIZE
from expctl.data.splits.split import Split

_BY_CHANCE = 0.02
"""Unrelated files may have this share of a model's marked records in common."""


Recognised = Callable[[TrainedOn], float]
"""Gives the share of a training's marked records that the file holds."""


def refuse_seen(training: TrainedOn, file: Divider, data_set: str, recognised: Recognised) -> None:
    """Raise a `Refusal` unless none of a training's records is in the held-out data set."""
    if training.content == file.content:
        if training.records is not None and training.records != file.count:
            cause = f"the reader cuts {file.path} into other records than in training"
            raise _changed(cause, file, data_set)
        _refuse_overlap(training, file, data_set)
    elif training.marks:
        if _is_version(training, file, recognised):
            cause = f"{file.path} holds records that the model was trained on, in a changed file"
            raise _changed(cause, file, data_set)
    elif training.file_name == Path(file.path).name:
        raise _changed(f"{file.path} has changed since the model was trained on it", file, data_set)
    elif file.reader.split.seed is None and training.file_name:
        raise Refusal.of(
            "reader.split.seed",
            f"the model comes from one of format 1 that was trained on {training.file_name}, and "
            f"{file.path} differs from that; if it holds none of those records, give any seed here",
        )
    elif file.reader.split.seed is None and training.content is None:
        raise Refusal.of(
            "reader.split.seed",
            f"the model comes from one of format 1, and no run folder beside that says how it "
            f"split {file.path}; give the top-level seed of its training here, or any seed if it "
            "never saw these records",
        )


def _is_version(training: TrainedOn, file: Divider, recognised: Recognised) -> bool:
    """Whether a file is the training's own after an edit, or has much in common with it."""
    if training.file_name == Path(file.path).name and training.records == file.count:
        return True
    share = recognised(training)
    # A small part of a large file holds few marks. They count if the sample had no equal records.
    distinct = len(training.marks) == SAMPLE_SIZE
    return share > _BY_CHANCE or (distinct and share * (training.records or 0) > file.count / 4)


def _key(file: Divider, data_set: str) -> str:
    """The key that makes the data set."""
    return f"reader.holdout.{data_set}" if data_set in file.split.fractions else "reader.split"


def _changed(cause: str, file: Divider, data_set: str) -> Refusal:
    return Refusal.of(
        _key(file, data_set),
        f"{cause}, so its split is lost; use the data as it was then, train afresh, or put "
        f"records that the model never saw in a file of their own, reader.files.{data_set}",
    )


def _refuse_overlap(training: TrainedOn, file: Divider, data_set: str) -> None:
    then, now = Split.of_training(training), file.split
    same = then.fractions == now.fractions and then.given == now.given
    if same and now.is_plain and training.data_set != data_set:
        return
    held, trained = file.division().records(data_set), _trained(training, file, data_set)
    if not (seen := len(np.intersect1d(held, trained, assume_unique=True))):
        return
    found = f"the model was trained on {seen:,} of the {len(held):,} records of {data_set}"
    if not training.split:
        message = f"{found}, since it had all of {file.path}; train it with this holdout"
        raise Refusal.of(_key(file, data_set), message)
    fractions = ", ".join(f"{name}: {share}" for name, share in then.fractions.items())
    had = [f"holdout {{{fractions}}}"] * bool(fractions)
    had.append(", ".join(f"split.{key} {value}" for key, value in then.given.items()))
    changed = [key for key in then.given | now.given if then.given.get(key) != now.given.get(key)]
    raise Refusal.of(
        f"reader.split.{changed[0]}" if changed else _key(file, data_set),
        f"{found}; its training had {' and '.join(had)}",
    )


def _trained(training: TrainedOn, file: Divider, data_set: str) -> Array:
    """The records of a training on this very file."""
    if not training.split:
        return np.arange(file.count)
    with suppress(ExpctlError):
        division = file.division(Split.of_training(training))
        if division.remembered(training.data_set) == training.split:
            return division.records(training.data_set)
    cause = f"the reader no longer finds in {file.path} what split the model's training"
    raise _changed(cause, file, data_set)
