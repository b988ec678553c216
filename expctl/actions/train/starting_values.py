"""`init_from`: which tensor of a file each of a network's stored nodes starts from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.foreign_tensors import torch_axes
from expctl.core.options import FilePath, Options
from expctl.core.streams import Array, Shape
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.transforms.surgery import owners, spelled
from expctl.graph.transforms.torch_layout import TorchLayout, our_names


class InitFrom(Options):
    """A file of values, and how they correspond to the network's."""

    path: FilePath
    """A model, or anyone's safetensors or npz."""
    rename: dict[str, str] = {}
    """Names there to names here. A name stands for all under it, and `*` for any text."""
    layout: Literal["expctl", "torch"] = "expctl"
    """torch: turn matrices and kernels, and read `h.weight` and `h.bias` as `h.W` and `h.b`."""


@dataclass(frozen=True)
class Matching:
    """A file's tensors, by their shapes alone, against a model or its outline."""

    start: InitFrom
    shapes: Mapping[str, Shape | None]
    model: Model

    @cached_property
    def named(self) -> dict[str, Node]:
        """The node that each tensor's name stands for, if there is one."""
        stored, found = {node.name: node for node in self.model.graph.stored}, {}
        claimed: dict[str, str] = {}
        for theirs, name in self._renamed().items():
            names = [name, *(our_names(name) if self._torch else ())]
            if node := next((stored[each] for each in names if each in stored), None):
                if (other := claimed.setdefault(node.name, theirs)) != theirs:
                    raise ExpctlError(f"both {other} and {theirs} would be {node.name}")
                found[theirs] = node
        return found

    @cached_property
    def fitting(self) -> dict[str, Node]:
        """Those of them that have the node's shape. One that is not known yet may."""
        return {name: node for name, node in self.named.items() if self._fits(name, node)}

    @property
    def misfits(self) -> dict[str, str]:
        """For each node whose tensor has another shape, both shapes in words."""
        return {
            node.name: f"{list(node.known_shape)}, but {name} is {list(self.shapes[name] or ())}"
            for name, node in self.named.items()
            if name not in self.fitting
        }

    def check_layout(self) -> None:
        """A wrong layout would leave out the oblong matrices and load the square ones turned."""
        for name, node in self.named.items():
            shape = self.shapes[name] or ()
            other = shape if self._torch else tuple(shape[at] for at in torch_axes(len(shape)))
            if name not in self.fitting and other == node.shape:
                advice = "without" if self._torch else "with"
                message = f"{name} is {list(shape)}, which fits {node.name} only {advice}"
                raise ExpctlError(f"{message} layout: torch")

    def values(self, tensors: Iterable[tuple[str, Array]], dtype: str) -> dict[str, Array]:
        """The values of the nodes that fit, from all of the file's tensors."""
        found = {}
        for name, value in tensors:
            if node := self.fitting.get(name):
                if value.dtype.kind not in "fV" and value.size > 1:
                    raise ExpctlError(f"{name} of {self.start.path} is {value.dtype}, not real")
                turned = self._torch.value(node, value) if self._torch else value
                found[node.name] = np.asarray(turned, dtype, order="C")
                if not np.isfinite(found[node.name]).all():
                    raise ExpctlError(f"{name} of {self.start.path} is not all finite")
        return found

    @cached_property
    def _torch(self) -> TorchLayout | None:
        return TorchLayout(self.model) if self.start.layout == "torch" else None

    def _fits(self, name: str, node: Node) -> bool:
        if (shape := self.shapes[name]) is None or node.shape is None:
            return True
        return (self._torch.shape(node, shape) if self._torch else shape) == node.shape

    def _renamed(self) -> dict[str, str]:
        """Each tensor's new name, by the first pattern that matches it or what it is under."""
        names: dict[str, str] = {}
        for pattern, target in self.start.rename.items():
            regex = re.compile("(.*)".join(map(re.escape, re.split(r"\*+", pattern))))
            found = {
                name: spelled(target, match.groups()) + name[match.end() :]
                for name in self.shapes
                if (match := next(filter(None, map(regex.fullmatch, owners(name))), None))
            }
            if not found:
                raise ExpctlError(f"{pattern} matches none of {', '.join(self.shapes):.300}")
            names = found | names
        return {name: names.get(name, name) for name in self.shapes}
