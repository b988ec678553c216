"""Layers: functions that expand into primitive ops. Importing them registers them."""

from expctl.graph.layers import (
    attention,
    criteria,
    feedforward,
    leaves,
    normalization,
    recurrent,
    unpooling,
)

__all__ = [
    "attention",
    "criteria",
    "feedforward",
    "leaves",
    "normalization",
    "recurrent",
    "unpooling",
]
