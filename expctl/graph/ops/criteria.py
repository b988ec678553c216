"""Criteria and metrics. Each gives one number per sample; a loss sums over its elements."""

from collections.abc import Callable, Sequence

from pydantic import PositiveFloat, PositiveInt

from expctl.core.options import Fraction, OneOrMore
from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Misuse, Operand, broadcast, op, sequence_axis
from expctl.graph.symbols import Scope, Symbol
from expctl.graph.traits import NOT_NEGATIVE


def _alike(a: Operand, b: Operand) -> bool:
    return [n for n in a.shape if n != 1] == [n for n in b.shape if n != 1]


def _classes(labels: Operand, z: Operand) -> Shape:
    if not z.shape or not _alike(labels, z):
        hint = "; class numbers need `categorical: true` or one_hot" if labels.dim == 1 else ""
        raise Misuse(f"{labels} but {z}{hint}")
    if z.shape[-1] == 1:
        raise Misuse(f"{z}, a single class; for yes or no use sigmoid_cross_entropy")
    return ()


def _paired(a: Operand, b: Operand) -> Shape:
    if not _alike(a, b) and broadcast(a, b) not in (a.shape, b.shape):
        raise Misuse(f"{a} but {b}")
    return ()


@op(internal=True, direction="lower", bounds=NOT_NEGATIVE, classifies=True, log_loss=True)
def cross_entropy_with_softmax(labels: Operand, z: Operand) -> Shape:
    """−Σ labels · log_softmax(z), with the classes on the last axis."""
    return _classes(labels, z)


@op(direction="lower", bounds=(0, 1), classifies=True, differentiable=False)
def classification_error(labels: Operand, z: Operand, top_n: PositiveInt = 1) -> Shape:
    """0 if the label's class is among the top_n of z, else 1. Of equal scores the first wins.

    Where z has classes for many places, such as pixels, it is the share of the places.
    """
    return _classes(labels, z)


@op(direction="lower", bounds=NOT_NEGATIVE, compares="numbers")
def squared_error(a: Operand, b: Operand) -> Shape:
    """Σ (a − b)²."""
    return _paired(a, b)


@op(direction="lower", bounds=NOT_NEGATIVE, compares="probabilities")
def binary_cross_entropy(labels: Operand, p: Operand) -> Shape:
    """−Σ labels · log(p) + (1 − labels) · log(1 − p), for probabilities p."""
    return _paired(labels, p)


def _in_one_shape(a: Symbol, b: Symbol, rule: Callable[..., Shape] = _paired) -> Symbol:
    """a, ready to meet b element by element."""
    first, second = (Operand(x.label, x.shape or ()) for x in (a, b))
    rule(first, second)
    return a.apply("reshape", b.shape) if first.dim == second.dim else a


@op(direction="lower", bounds=NOT_NEGATIVE, compares="numbers")
def huber(net: Scope, a: Symbol, b: Symbol, delta: PositiveFloat = 1) -> Symbol:
    """The sum of d²/2 for each difference d up to `delta`, and of a straight line beyond it."""
    distance = (_in_one_shape(a, b) - b).apply("abs")
    near = distance.apply("minimum", delta)
    return (near * (distance - near / 2)).apply("reduce_sum")


@op(direction="lower", bounds=NOT_NEGATIVE, compares="logits")
def sigmoid_cross_entropy(net: Scope, labels: Symbol, z: Symbol) -> Symbol:
    """binary_cross_entropy(labels, sigmoid(z)), exact for logits z of any size."""
    yes = _in_one_shape(labels, z)
    losses = yes * (-z).apply("softplus") + (1 - yes) * z.apply("softplus")
    return losses.apply("reduce_sum")


@op(internal=True, direction="lower", bounds=NOT_NEGATIVE, classifies=True)
def weighted_cross_entropy(
    net: Scope, labels: Symbol, z: Symbol, weights: Symbol, smoothing: Fraction = 0
) -> Symbol:
    """The cross-entropy with smoothed labels, times the weight of the true class."""
    labels = _in_one_shape(labels, z, _classes)
    weight = (labels * weights).apply("reduce_sum", axis=-1, keepdims=True)
    smoothed: Symbol = labels * (1 - smoothing) + smoothing / z.channels
    return (smoothed * weight).apply("cross_entropy_with_softmax", z)


@op(internal=True, bounds=NOT_NEGATIVE)
def balancing_weights(net: Scope, shares: Symbol, classes: PositiveInt) -> Symbol:
    """1 / (classes · share) for each class, and 1 for a class with no share."""
    if shares.dim % classes:
        raise Misuse(f"the labels have {shares.dim} elements, but there are {classes} classes")
    shares = shares.apply("reshape", (-1, classes)).apply("reduce_sum", axis=0)
    even = shares.apply("reduce_mean")
    return even / (shares > 0).apply("where", shares, even)


@op(direction="higher", bounds=(-1, 1))
def cosine_similarity(a: Operand, b: Operand) -> Shape:
    """The cosine of the angle between a and b; 0 if either is all zeros."""
    return _paired(a, b)


@op(direction="lower", bounds=NOT_NEGATIVE, log_loss=True, looks_up=True, fixed_shape=False)
def class_based_cross_entropy(
    labels: Operand, hidden: Operand, W: Operand, class_scores: Operand, word_classes: Operand
) -> Shape:
    """−log P(class) − log P(word | class), which scores only the words of the label's class.

    `labels` are one-hot words, W is [words, hidden], and `word_classes` holds each word's class.
    """
    for x in (labels, hidden, class_scores, word_classes):
        if len(x.shape) != 1:
            raise Misuse(f"{x}, not a vector")
    if W.shape != (labels.dim, hidden.dim):
        raise Misuse(f"{labels} and {hidden} but {W}")
    if word_classes.shape != labels.shape:
        raise Misuse(f"{labels} but {word_classes}")
    if W.axis or word_classes.axis:
        raise Misuse(f"{W.label} and {word_classes.label} must not depend on the data")
    return ()


def _transcript(labels: Operand, z: Operand, classes: Sequence[int]) -> Shape:
    if len(z.shape) != 1 or labels.shape not in (z.shape, (z.dim - 1,)):
        raise Misuse(f"{labels} but {z}")
    for index in classes:
        if not -z.dim <= index < z.dim:
            raise Misuse(f"{z}, which has no class {index}")
    return ()


def _per_record(inputs: Sequence[Operand], attrs: object) -> str:
    _per_label(inputs, attrs)
    return RECORD


def _per_label(inputs: Sequence[Operand], _attrs: object) -> str:
    sequence_axis(inputs[1])
    return sequence_axis(inputs[0])


@op(axis=_per_record, direction="lower", bounds=NOT_NEGATIVE, whole_sequence=True, pairs_steps=True)
def ctc(labels: Operand, z: Operand, blank: int = -1) -> Shape:
    """−log of the probability of a one-hot label sequence over all its alignments with softmax(z).

    One number per sequence. Labels that cannot fit in the steps of z fail the run.
    """
    return _transcript(labels, z, [blank])


@op(
    axis=_per_label,
    direction="lower",
    bounds=NOT_NEGATIVE,
    whole_sequence=True,
    pairs_steps=True,
    fixed_shape=False,
    differentiable=False,
)
def edit_distance_error(
    labels: Operand, z: Operand, collapse: bool = False, ignore: OneOrMore[int] = ()
) -> Shape:
    """Insertions, deletions and substitutions from argmax(z) to the labels, per label.

    `collapse` first merges repeats in z, and `ignore` then drops classes from both, and
    from the count of labels. After `ctc`, give `collapse=true, ignore=-1`.
    """
    return _transcript(labels, z, ignore)
