"""Labels as one-hot samples."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from math import prod
from typing import TypeVar

import numpy as np

from expctl.core.errors import ExpctlError, suggestion
from expctl.core.streams import Array, Stream
from expctl.data.columns import Column, SparseRows
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.samples import Samples, Texts, TrainingData
from expctl.data.encoders.translation import RawInputs
from expctl.data.keys import ClassKeys
from expctl.data.labels import (
    BOOLEANS,
    MISSING_LABELS,
    NO_LABEL,
    classes_of,
    doubt_about,
    look_alikes,
    plain,
    read_labels,
    spelled_as,
)

log = logging.getLogger(__name__)

K = TypeVar("K", bound=ClassKeys)
T = TypeVar("T", bound=Samples)


class Classes(Encoder[K, T]):
    """The classes are those of a mapping file, or else those of the data in sorted order."""

    stream_keys = ClassKeys
    takes = "text"

    def fit(self, train: TrainingData[T]) -> Stream:
        mapping = self.keys.label_mapping_file
        labels = read_labels(mapping, self.text_encoding) if mapping else self.learn_labels(train)
        if not (self.takes_unseen and len(labels) < prod(self.stream.shape or (0,))):
            self.check_size(len(labels), "different labels", mapping or train.origin)
        shape, encoding = self.stream.shape or (len(labels),), {"listed": True} if mapping else {}
        return replace(self.stream, shape=shape, labels=labels, encoding=encoding)

    def learn_labels(self, train: TrainingData[T]) -> tuple[str, ...]:
        # A class to predict is one even if only held-out records have it.
        labels = classes_of(train.counts(held_out_too=self.role != "input"))
        size = prod(self.stream.shape or (0,))
        numbers = all(n.isdecimal() and len(n) < 11 and int(n) < size for n in labels)
        if len(labels) < size and numbers:
            return tuple(map(str, range(size)))
        if self.role == "target" and (pair := look_alikes(labels)):
            raise ExpctlError(
                f"{train.origin}: the labels {pair[0]!r} and {pair[1]!r} of {self.name} look "
                f"alike; spell them one way, or list both in reader.streams.{self.name}"
                ".label_mapping_file"
            )
        if doubt := doubt_about(labels):
            log.warning(f"{train.origin}: in {self.name}, {doubt}")
        return labels

    @property
    def is_fitted(self) -> bool:
        return self.stream.shape is not None and bool(self.stream.labels)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.stream.labels or ()

    @property
    def takes_unseen(self) -> bool:
        """Whether the classes are only those that training met, so that others are all zeros."""
        listed = self.keys.label_mapping_file or self.stream.encoding.get("listed")
        return self.role == "input" and not listed

    def places(self, texts: Texts) -> Array:
        """The class of each code, as `class_places` gives it."""
        return class_places(texts.by_code, self.labels)

    @cached_property
    def _places(self) -> Callable[[Texts], Array]:
        return cache(self.places)

    def encode(self, samples: T, variation: Variation | None) -> Column:
        classes = self._places(samples.texts)[samples.column.dense()]
        values = (classes != NO_LABEL).astype(np.float32)
        hot = SparseRows(np.arange(len(classes) + 1), classes.clip(0), values, self.shape)
        return Column(hot, samples.column.offsets)

    def to_onnx(self, inputs: RawInputs) -> str | None:
        known = dict.fromkeys(["", *sorted(MISSING_LABELS)], NO_LABEL) | spellings(self.labels)
        size = prod(self.shape)  # As a place, it is all zeros.
        places = inputs.places(
            inputs.text(self.input_name), known, size if self.takes_unseen else NO_LABEL
        )
        inputs.refuse(inputs("Equal", places, NO_LABEL))
        return inputs.shaped(inputs.one_hot(places, size), self.shape)

    def width(self, samples: T) -> int | None:
        return 1

    def faults(self, samples: T) -> Iterator[tuple[int, str]]:
        for record, label in () if self.takes_unseen else self._unseen(samples):
            yield record, self._never_seen(label)

    def warnings(self, samples: T) -> Iterator[tuple[int, str]]:
        for record, label in islice(self._unseen(samples), self.takes_unseen):
            yield record, f"training never saw {label!r} in {self.name}; such values are all zeros"

    def _unseen(self, samples: T) -> Iterator[tuple[int, str]]:
        classes = self._places(samples.texts)
        if NO_LABEL in classes[:-1]:
            for record, code in samples.where(lambda codes: unseen(codes, classes)):
                yield record, samples.texts.by_code[int(code)]

    def _never_seen(self, label: str) -> str:
        known = ", ".join(self.labels[:12]) + (", ..." if len(self.labels) > 12 else "")
        hint = suggestion(label, self.labels[:1000])
        return (
            f"{self.name} has the label {label!r}, which training never saw "
            f"and no mapping file lists (the classes are {known}){hint}"
        )


def exact_places(found: Sequence[str], labels: Sequence[str]) -> Array:
    """The position among `labels` of each found label, or `NO_LABEL`, as also for that code."""
    positions = {label: position for position, label in enumerate(labels)}
    return np.array([*(positions.get(label, NO_LABEL) for label in found), NO_LABEL], np.int32)


def class_places(found: Sequence[str], labels: Sequence[str]) -> Array:
    """`exact_places`, in which another spelling of a class is that class."""
    return exact_places(spelled_as(labels, found), [plain(label) for label in labels])


def spellings(labels: Sequence[str]) -> dict[str, int]:
    """The place of each label, also beside a space and as programs write numbers or truths."""
    places = {}
    for place, label in enumerate(labels):
        if re.fullmatch(r"-?\d+", label):
            places[f"{label}.0"] = place
        elif label.lower() in BOOLEANS:
            places |= dict.fromkeys([label.lower(), label.upper(), label.title()], place)
        places[plain(label)] = place
    places |= {label: place for place, label in enumerate(labels)}
    spaced = {form.format(text): at for form in (" {}", "{} ") for text, at in places.items()}
    return spaced | places


def unseen(codes: Array, places: Array) -> Array:
    """Which codes stand for a text that has no place."""
    marks: Array = (places[codes] == NO_LABEL) & (codes != NO_LABEL)
    return marks
