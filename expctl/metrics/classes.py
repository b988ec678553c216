"""How metrics read labels and class scores. The classes are on the last axis."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Argument, Direction, Metric, Samples


class ClassMetric(Metric[Any]):
    """A metric of labels and the scores z that a classifier gives the classes."""

    arguments = ("labels", "z")
    direction: ClassVar[Direction] = "higher"
    bounds: ClassVar[tuple[float, float]] = (0, 1)

    @property
    def is_multilabel(self) -> bool:
        return False

    def check(self, *arguments: Argument) -> None:
        labels, z = arguments
        if labels.shape in ((), (1,)) and z.shape not in ((), (1,)):
            raise ValueError(f"{labels} but {z}; class numbers need `categorical: true` or one_hot")
        super().check(labels, z)
        if z.shape[-1:] in ((), (1,)) and not self.is_multilabel:
            remedy = "a score for each class"
            if isinstance(self, MultilabelMetric):
                remedy += ", or multilabel=true if it is the logit of yes"
            raise ValueError(f"{z}, a single class; give {remedy}")


class MultilabelMetric(ClassMetric):
    """A class metric that can also score samples with any number of labels."""

    multilabel: bool = False
    """Each element of z is a logit of its own, and positive above 0."""

    @property
    def is_multilabel(self) -> bool:
        return self.multilabel


def single_labels(samples: Samples) -> Samples:
    """The samples with the inputs (class, z as [sample, class]).

    Each position on z's other axes becomes a sample. One whose labels are all 0 is left out.
    """
    labels, z = samples.inputs
    classes = z.shape[-1]
    blocks = samples.blocks.repeat(z[0].size // classes)
    labels, z = labels.reshape(-1, classes), z.reshape(-1, classes)
    true, labelled = true_classes(labels)
    if not labelled.all():
        true, z, blocks = true[labelled], z[labelled], blocks[labelled]
    return replace(samples, inputs=(true, z), blocks=blocks, starts=None)


def true_classes(labels: Array) -> tuple[Array, Array]:
    """For labels as [sample, class]: each sample's class, and whether it has one at all."""
    true = labels.argmax(1)
    largest = labels[np.arange(len(labels)), true]
    if np.count_nonzero(labels >= 1) > np.count_nonzero(largest >= 1):
        raise ValueError("a sample has several labels, which only multilabel=true can score")
    return true.astype(np.min_scalar_type(labels.shape[1])), largest > 0


def multiple_labels(samples: Samples) -> Samples:
    """The samples with the inputs (whether each label is set, z), both as [sample, label]."""
    labels, z = (x.reshape(len(x), -1) for x in samples.inputs)
    return replace(samples, inputs=(labels > 0.5, z))


def exponentials(z: Array) -> Array:
    """The numerators of softmax(z), in double precision."""
    return np.asarray(np.exp(z.astype(np.float64) - z.max(1, keepdims=True)))
