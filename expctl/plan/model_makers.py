"""A command that uses a model has the `network` of the block that trains it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from expctl.actions.context.best import parse_best
from expctl.config.tree import Config
from expctl.training.checkpoints.model_files import split_epoch

_TRAINS = {"train", "trainRNN"}
_PASSES_ON = {"bnstat", "adapt"}


def with_makers_networks(config: Config) -> Config:
    """The resolved config, with each such block's own `network` laid over its model's maker's."""
    named = config.get("command")
    listed = (
        named.split(":") if isinstance(named, str) else named if isinstance(named, list) else []
    )
    blocks: dict[str, Config] = {name: {} for name in listed if isinstance(name, str)}
    blocks |= {name: block for name, block in config.items() if isinstance(block, dict)}
    blocks = {name: block for name, block in blocks.items() if name not in ("vars", "network")}
    result = dict(config)
    for name, block in blocks.items():
        uses = (name in listed or "action" in block) and not _actions(name, block) & _TRAINS
        if uses and (network := _network_of(_model_read(block, config), blocks, config, {name})):
            result[name] = {**block, "network": _laid_over(network, block.get("network"))}
    return result


def _actions(name: str, block: Config) -> set[str]:
    written = block.get("action", name)
    return {
        str(each).strip()
        for each in (written if isinstance(written, list) else str(written).split(":"))
    }


def _model_path(block: Config, config: Config) -> Any:
    return block.get("model_path", config.get("model_path"))


def _model_read(block: Config, config: Config) -> Any:
    return block.get("original_model_path") or _model_path(block, config)


def _network_of(path: Any, blocks: Mapping[str, Config], config: Config, seen: set[str]) -> Any:
    """The `network` section of the block that trains a model, or the one that it comes from."""
    if not isinstance(path, str):
        return None
    best = parse_best(path)
    wanted = os.path.abspath((split_epoch(Path(path).absolute()) or (path,))[0])  # noqa: PTH100
    for name, block in blocks.items():
        actions, made = _actions(name, block), _model_path(block, config)
        if "bnstat" in actions:
            made = block.get("output_model_path") or f"{config.get('run_dir')}/{name}.safetensors"
        writes = bool(actions & (_TRAINS | _PASSES_ON)) and os.path.abspath(str(made)) == wanted  # noqa: PTH100
        if name in seen or not (best[0] == name if best else writes):
            continue
        if actions & _TRAINS:
            return block.get("network")
        return _network_of(_model_read(block, config), blocks, config, seen | {name})
    return None


def _laid_over(base: Any, layer: Any) -> Any:
    """One section over another. Nulls stay, to remove what the top level has."""
    if not (isinstance(base, dict) and isinstance(layer, dict)):
        return base if layer is None else layer
    over = {k: v if v is None else _laid_over(base.get(k), v) for k, v in layer.items()}
    return base | over
