"""A pretrained model's tensors, under our names and in our layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.foreign_tensors import foreign_tensors, from_torch
from expctl.core.streams import Array
from expctl.core.wording import first_few
from expctl.graph.graph import Graph
from expctl.importers.huggingface.blueprint import Blueprint, Part

_PARTS = {"W": "weight", "b": "bias", "scale": "weight", "running_variance": "running_var"}
_EARLY_PARTS = {"gamma": "weight", "beta": "bias"}
"""What the first BERT checkpoints call a norm's parameters."""
_UNCOUNTED = "running_count"


def read_weights(
    files: Sequence[Path],
    graph: Graph,
    blueprint: Blueprint,
    whole: Part,
    *,
    headless: bool,
) -> dict[str, Array]:
    """The value of each stored node. Refuses files with a tensor too few or too many."""
    counts = [node.name for node in graph.stored if node.name.endswith(_UNCOUNTED)]
    wanted = {_theirs(n.name, whole.weights): n for n in graph.stored if n.name not in counts}
    tensors, unknown = {name: np.zeros((), np.float32) for name in counts}, []
    prefixed, copies = False, dict[str, Array]()
    for stored, value in (found for file in files for found in foreign_tensors(file)):
        prefixed |= stored.startswith(blueprint.prefix)
        module, dot, part = stored.removeprefix(blueprint.prefix).rpartition(".")
        name = module + dot + _EARLY_PARTS.get(part, part)
        if (node := wanted.get(name)) is None:
            copies |= {name: value} if name in whole.tied else {}
            unknown += [] if re.fullmatch(blueprint.spare, name) else [stored]
            continue
        if value.dtype.kind in "iub":
            raise ExpctlError(f"{stored} is {value.dtype}; quantised weights are not implemented")
        as_ours = blueprint.matrices_in_out and not node.name.startswith("logits.")
        turned = from_torch(value) if node.name.endswith(".W") and not as_ours else value
        if turned.shape not in (node.shape, (1, *node.known_shape)):
            raise ExpctlError(f"{stored} is {list(value.shape)}, which does not fit config.json")
        tensors[node.name] = np.ascontiguousarray(turned, np.float32).reshape(node.known_shape)
    if missing := [name for name, node in wanted.items() if node.name not in tensors]:
        raise ExpctlError(f"the weights lack {first_few(missing, 1)}, which config.json calls for")
    for name, value in copies.items():
        if not np.array_equal(value.astype(np.float32), tensors[whole.tied[name]]):
            raise ExpctlError(
                f"{name} differs from what config.json ties it to; "
                "to use it, set tie_word_embeddings to false there"
            )
    if headless and prefixed:
        unknown = [name for name in unknown if name.startswith(blueprint.prefix)]
    if unknown:
        raise ExpctlError(
            f"the weights hold {first_few(unknown, 1)}, for which config.json has no place"
        )
    return tensors


def _theirs(name: str, places: Mapping[str, str]) -> str:
    if name in places:
        return places[name]
    layer, _, part = name.rpartition(".")
    if layer in places:
        module = places[layer]
    else:
        owner, number, inner = layer.split(".")
        module = places[f"{owner}.*.{inner}"].replace("*", number)
    return f"{module}.{_PARTS.get(part, part)}"
