"""How a function's work is shared among the CPU's threads.

Cutting each kernel among threads pays only for large products. Smaller ones are best left whole,
on one thread each, while the other threads work on other records. The choice follows from the
graph, the sizes and the number of threads, so that a run repeats.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

from expctl.backends.tf.devices import cpu_threads
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.probing import mixes_rows
from expctl.backends.tf.strategy import work_of
from expctl.core.settings import Precision
from expctl.graph.loops import is_loop
from expctl.graph.node import Node
from expctl.graph.ops.stateful import batch_normalize

_CUT_WORK = 2**23
"""What it costs to cut a kernel among threads, in multiplications."""
_UPDATE_WORK = 16
"""What it costs to update one weight, in multiplications of the forward pass."""
_SHARD_WORK = 2**23
"""The forward multiplications that pay for a shard's calls."""
_USES_OF_A_WEIGHT = 32
"""How often a shard must use each weight, to pay for reading it and for a gradient of its own."""
_LOOP_ROWS, _LOOP_WORK = 8, 2**19
"""The sequences, and the multiplications of one step, that pay for a shard's own loop."""
_SHARD_WEIGHTS = 2**25
"""Bounds the memory of all shards' gradients."""
_MOST_SHARDS = 32
_BRANCHES = 1.4
"""About the gain from whole kernels with no shards: a product's two gradients run side by side."""


@dataclass(frozen=True)
class Sharing:
    """The default cuts each kernel among all threads, as TensorFlow does by itself."""

    side_by_side: bool = False
    """Whether each kernel keeps to one thread, and those that are ready run at the same time."""
    shards: int = 1
    """Into how many parts the records of a minibatch are cut."""

    def numerics(self, precision: Precision) -> Numerics:
        """How a minibatch or a shard computes its products."""
        threads = cpu_threads() // self.shards if self.side_by_side else 1
        return replace(Numerics.of(precision), threads=max(threads, 1))


class Workload:
    """What the choice needs to know of a prepared graph."""

    def __init__(self, stages: Sequence[Sequence[Node]], compiled: bool, windowed: bool) -> None:
        nodes = {node.name: node for stage in stages for node in stage}
        self._work = {name: work_of(node, nodes) for name, node in nodes.items() if node.axis}
        self._looped = {node.name for stage in stages if is_loop(stage) for node in stage}
        self._weights = [n.size for n in nodes.values() if n.is_parameter and not n.is_frozen]
        # oneDNN has no fast kernel for a convolution of one image.
        self._fewest = 2 if any(node.definition.slides for node in nodes.values()) else 1
        self._compiled = compiled
        self._may_be_cut = not (compiled or windowed or _looks_across_records(nodes))

    def training(self, samples: int, records: int, threads: int) -> Sharing:
        """For a step whose minibatches have about so many samples and records."""
        if self._compiled or threads == 1:  # XLA cuts its own kernels, where that pays.
            return Sharing()
        shards = self._shards(samples, records, threads) if self._may_be_cut else 1
        work, update = samples * sum(self._work.values()), _UPDATE_WORK * sum(self._weights)
        side_by_side = min(work / shards + update, (work + update) / _BRANCHES)
        if self._time_if_cut(samples, records, threads) < side_by_side:
            return Sharing()
        return Sharing(True, shards)

    def _time_if_cut(self, samples: int, records: int, threads: int) -> float:
        """A step's time, in multiplications, if each kernel is cut among the threads."""

        def kernel(work: int) -> float:
            return min(work, work / threads + _CUT_WORK)

        time = sum(kernel(_UPDATE_WORK * size) for size in self._weights)
        for name, work in self._work.items():
            rows = records if name in self._looped else samples
            time += kernel(work * rows) * samples / rows
        return time

    def _shards(self, samples: int, records: int, threads: int) -> int:
        work = samples * sum(self._work.values())
        step_work = records * sum(self._work[name] for name in self._looped)
        most = min(
            threads,
            _MOST_SHARDS,
            records // self._fewest,
            min(records // _LOOP_ROWS, step_work // _LOOP_WORK) if self._looped else records,
            work // _SHARD_WORK,
            min(work // _USES_OF_A_WEIGHT, _SHARD_WEIGHTS) // max(sum(self._weights), 1),
        )
        # The largest shard sets the pace, so take the fewest that make it as small.
        return ceil(records / ceil(records / max(most, 1)))


def _looks_across_records(nodes: Mapping[str, Node]) -> bool:
    return any(
        node.attrs["learning"]
        if node.is_a(batch_normalize)
        else node.definition.whole_minibatch or mixes_rows(node, nodes)
        for node in nodes.values()
    )
