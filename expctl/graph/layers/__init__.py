"""Layers: functions that own parameters and expand into primitive ops."""
