"""A config of format 1 picked the lowest value of every node that it was not told to maximise."""

from collections.abc import Iterator, Mapping
from typing import Any

from expctl.actions.context.best import parse_best
from expctl.config import tree
from expctl.config.tree import Config


def with_format1_directions(config: Mapping[str, Any]) -> Config:
    """The config with that written out, for the nodes by which it picks an epoch or a rate."""
    changed: Config = tree.copied(config)
    scopes = [changed, *(block for block in changed.values() if isinstance(block, dict))]
    inherited = tree.at(changed, ("sgd", "early_stopping", "maximize"))
    picking = set(_named_by_best(changed))
    for scope in scopes:
        stopping = tree.at(scope, ("sgd", "early_stopping"))
        if isinstance(stopping, dict) and stopping.get("metric"):
            stopping.setdefault("maximize", False if inherited is tree.ABSENT else inherited)
        if isinstance(metric := tree.at(scope, ("sgd", "auto_adjust", "metric")), str):
            picking.add(metric)
    for scope in scopes:
        if isinstance(nodes := tree.at(scope, ("network", "nodes")), dict):
            shared = tree.at(changed, ("network", "nodes"))
            nodes = (shared if isinstance(shared, dict) else {}) | nodes
            if picking & nodes.keys():
                scope["network"]["minimize"] = sorted(name for name in picking if nodes.get(name))
    return changed


def _named_by_best(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _named_by_best(item)
    elif isinstance(value, str) and (best := parse_best(value)) and best[1]:
        yield best[1]
