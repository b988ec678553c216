"""Criteria with options that need nodes of their own."""

from typing import Literal

from expctl.core.options import Fraction
from expctl.graph.functions import Misuse, layer
from expctl.graph.symbols import UNKNOWN, Scope, Symbol


@layer(owns=False)
def cross_entropy_with_softmax(
    net: Scope,
    labels: Symbol,
    z: Symbol,
    smoothing: Fraction = 0,
    class_weights: Literal["balanced"] | tuple[float, ...] | None = None,
) -> Symbol:
    """−Σ labels · log_softmax(z), with the classes on the last axis.

    `smoothing` s makes the labels (1 − s) · labels + s / classes. A sample's loss is multiplied by
    its class's weight: from a list, or with `balanced` n / (classes · count) in the training data.
    """
    if not smoothing and class_weights is None:
        return labels.apply("cross_entropy_with_softmax", z)
    if class_weights == "balanced":
        weights = labels.apply("mean").apply("balancing_weights", classes=z.channels)
    elif class_weights is None or class_weights is UNKNOWN:
        weights = net.symbol(class_weights or 1)
    elif z.channels not in (UNKNOWN, len(class_weights)):
        raise Misuse(f"there are {len(class_weights)} class_weights for {z.channels} classes")
    elif min(class_weights, default=0) < 0 or not any(class_weights):
        raise Misuse("class_weights cannot be negative, or all be 0")
    else:
        weights = net.symbol(list(class_weights))
    return labels.apply("weighted_cross_entropy", z, weights, smoothing=smoothing)


@layer(owns=False)
def contrastive(
    net: Scope,
    a: Symbol,
    b: Symbol,
    temperature: Symbol = 0.07,  # type: ignore[assignment]
) -> Symbol:
    """−log softmax over the minibatch's records j of cosine(aᵢ, bⱼ) / temperature, at j = i.

    So it depends on the minibatch size, also in `test`. The temperature may be a node that learns.
    """
    given = net.draft.nodes[temperature.name]
    if given.is_constant and temperature.shape == () and given.attrs["value"] <= 0:
        raise Misuse("the temperature must be above 0")
    return a.apply("contrastive", b, temperature)
