"""Layers: functions that expand into primitive ops. Importing them registers them."""

from expctl.graph.layers import attention, feedforward, leaves, normalization, recurrent, unpooling

__all__ = ["attention", "feedforward", "leaves", "normalization", "recurrent", "unpooling"]
