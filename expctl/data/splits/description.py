"""What a score's result says of the split: the data sets, and what they have in common."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.lineage import TrainedOn
from expctl.core.streams import VALIDATION
from expctl.data.dataset import DataSet
from expctl.data.source import Source
from expctl.data.splits.duplicates import count_duplicates

log = logging.getLogger(__name__)


def describe_split(
    source: Source, data_set: str, data: DataSet, trained_on: Sequence[TrainedOn]
) -> dict[str, Any]:
    """Describe the split of `data`. Warns of records and groups that a training had too.

    Other files are read only where the model was trained on them, and they are still there.
    """
    source = source.quiet()
    training = _training_set(source, data, trained_on)
    shown = [name for name in source.data_sets if source.reader.is_part(name)]
    shown = shown if data_set in shown else []
    shown += [training, VALIDATION] if training else []
    sets = {}
    for name in filter({data_set, *shown}.__contains__, source.data_sets):
        with suppress(ExpctlError):
            census = asdict(source.census(name, data.streams))
            sets[name] = {key: value for key, value in census.items() if value is not None}
    found = {"options": source.split_keys(data_set, data.streams), "sets": sets}
    if training and training != data_set:
        with suppress(ExpctlError):  # It may lack a stream that only the scores need.
            found |= _in_common(source, data_set, data, training)
    return found


def _training_set(source: Source, data: DataSet, trained_on: Sequence[TrainedOn]) -> str | None:
    for training in reversed(trained_on):
        with suppress(ExpctlError):
            if source.content(training.data_set, data.streams) == training.content:
                return training.data_set
    return None


def _in_common(source: Source, data_set: str, data: DataSet, training: str) -> dict[str, Any]:
    seen = source.open(training, data.streams)
    found = {"duplicates": count_duplicates(data, seen, source.main_path(training) or training)}
    if found["duplicates"]:
        log.warning(
            f"{found['duplicates']:,} of the {len(data):,} records of {data_set} are equal to one "
            f"of {training}; if they are copies, the scores are too good"
        )
    ours, theirs = (d.membership.group_marks() if d.membership else None for d in (data, seen))
    if ours is not None and theirs is not None:
        found["shared_groups"] = len(np.intersect1d(ours, theirs))
        if found["shared_groups"]:
            log.warning(
                f"{found['shared_groups']:,} of the groups of {data_set} are in {training} too, "
                "so the scores are not those for new groups"
            )
    return found
