"""Keeps what a model was trained on out of the data sets that are held out from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from expctl.core.errors import Refusal
from expctl.core.lineage import TrainedOn
from expctl.data.splits.holdout import Holdout
from expctl.data.splits.marks import SAMPLE_SIZE
from expctl.data.splits.options import DEFAULT_SEED, SplitOptions

_BY_CHANCE = 0.02
"""Unrelated files may have this share of a model's marked records in common."""


@dataclass(frozen=True)
class SplitFile:
    """The file that is being divided. The functions parse it."""

    path: str
    content: str
    count: Callable[[], int]
    recognised: Callable[[TrainedOn], float]
    """The share of a training's marked records that it holds."""


def own_split(
    fractions: Mapping[str, float],
    options: SplitOptions,
    content: str,
    trained_on: Sequence[TrainedOn],
) -> Holdout:
    """The split of the config, with the seed by which the model's training split this file."""
    kept = [each.split["seed"] for each in trained_on if each.content == content and each.split]
    default = kept[-1] if kept else DEFAULT_SEED
    return Holdout(fractions, default if options.seed is None else options.seed)


def refuse_seen(
    training: TrainedOn, file: SplitFile, holdout: Holdout, data_set: str, options: SplitOptions
) -> None:
    """Raise a `Refusal` unless none of a training's records is in the held-out data set."""
    if training.content == file.content:
        if training.records is not None and training.records != file.count():
            cause = f"the reader cuts {file.path} into other records than in training"
            raise _changed(cause, data_set)
        _refuse_overlap(training, file, holdout, data_set)
    elif training.marks:
        if _is_version(training, file):
            cause = f"{file.path} holds records that the model was trained on, in a changed file"
            raise _changed(cause, data_set)
    elif training.file_name == Path(file.path).name:
        raise _changed(f"{file.path} has changed since the model was trained on it", data_set)
    elif options.seed is None and training.file_name:
        raise Refusal.of(
            "reader.split.seed",
            f"the model comes from one of format 1 that was trained on {training.file_name}, and "
            f"{file.path} differs from that; if it holds none of those records, give any seed here",
        )
    elif options.seed is None and training.content is None:
        raise Refusal.of(
            "reader.split.seed",
            f"the model comes from one of format 1, and no run folder beside that says how it "
            f"split {file.path}; give the top-level seed of its training here, or any seed if it "
            "never saw these records",
        )


def _is_version(training: TrainedOn, file: SplitFile) -> bool:
    """Whether a file is the training's own after an edit, or has much in common with it."""
    if training.file_name == Path(file.path).name and training.records == file.count():
        return True
    share = file.recognised(training)
    # A small part of a large file holds few marks. They count if the sample had no equal records.
    distinct = len(training.marks) == SAMPLE_SIZE
    return share > _BY_CHANCE or (distinct and share * (training.records or 0) > file.count() / 4)


def _changed(cause: str, data_set: str) -> Refusal:
    return Refusal.of(
        f"reader.holdout.{data_set}",
        f"{cause}, so its split is lost; use the data as it was then, train afresh, or put "
        f"records that the model never saw in a file of their own, reader.files.{data_set}",
    )


def _refuse_overlap(training: TrainedOn, file: SplitFile, holdout: Holdout, data_set: str) -> None:
    then = Holdout(training.holdout, training.split.get("seed", DEFAULT_SEED))
    if then == holdout and training.data_set != data_set:
        return
    held = holdout.part(data_set, file.count())
    if not (seen := len(np.intersect1d(held, then.part(training.data_set, file.count())))):
        return
    found = f"the model was trained on {seen:,} of the {len(held):,} records of {data_set}"
    if not then.fractions:
        message = f"{found}, since it had all of {file.path}; train it with this holdout"
        raise Refusal.of(f"reader.holdout.{data_set}", message)
    fractions = ", ".join(f"{name}: {share}" for name, share in then.fractions.items())
    raise Refusal.of(
        "reader.split.seed" if then.seed != holdout.seed else f"reader.holdout.{data_set}",
        f"{found}; its training had holdout {{{fractions}}} and split.seed {then.seed}",
    )
