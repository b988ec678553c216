"""Layers: functions that expand into primitive ops. Importing them registers them."""

from expctl.graph.layers import (
    attention,
    convolution1d,
    criteria,
    feedforward,
    leaves,
    normalization,
    randomness,
    recurrent,
    repetition,
    tabular,
    unpooling,
)

__all__ = [
    "attention",
    "convolution1d",
    "criteria",
    "feedforward",
    "leaves",
    "normalization",
    "randomness",
    "recurrent",
    "repetition",
    "tabular",
    "unpooling",
]
