"""Runs small networks on the backend, and checks their gradients by finite differences."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from expctl.backends.tf.evaluator import Evaluator
from expctl.core.streams import Stream
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.dataset import DataSet
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model
from expctl.graph.options import NetworkOptions


def once(make):
    """Like `cache`, but a failure is not repeated for every test either."""

    @cache
    def outcome(*arguments):
        try:
            return make(*arguments), None
        except Exception as error:
            return None, error

    def made(*arguments):
        value, error = outcome(*arguments)
        if error:
            raise error
        return value

    return made


def per_record(rows, sparse=False):
    rows = np.asarray(rows, np.float64)
    return Stream(rows.shape[1:], sparse), Column(SparseRows.of(rows) if sparse else rows)


def per_step(sequences, axis="steps", sparse=False):
    stream, column = per_record(np.concatenate(sequences), sparse)
    offsets = offsets_of([len(sequence) for sequence in sequences])
    return replace(stream, axis=axis), Column(column.rows, offsets)


def data_set(**given):
    """Of streams that `per_record` and `per_step` made."""
    return DataSet(*({name: pair[i] for name, pair in given.items()} for i in (0, 1)))


def model_of(nodes, streams, tensors=None, **network):
    """In double precision. Biases start away from zero, so that leaving one out shows."""
    graph = build_graph(NetworkOptions(nodes=nodes, **network), streams)
    model = Model.initial(graph, streams, 1, "float64")
    random = np.random.default_rng(0)
    moved = {
        node.name: model.tensors[node.name] + random.normal(0, 0.2, node.shape)
        for node in graph.parameters
    }
    return replace(model, tensors={**model.tensors, **moved, **(tensors or {})})


def records(column):
    """One array for each record."""
    rows = column.dense()
    return list(rows) if column.offsets is None else np.split(rows, column.offsets[1:-1])


def values(model, data, names, precision="double", **options):
    evaluator = Evaluator(model, names, data, precision, **options)
    return evaluator.values(evaluator.tensors_of(data.columns))


def assert_records(column, expected, tolerance=1e-10):
    found = records(column)
    assert [x.shape for x in found] == [np.shape(x) for x in expected]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


@dataclass
class Probe:
    """The values and gradients of many nodes, from one traced function.

    Node n is differentiated through Σ weights_n · sin(n), with the other nodes' weights at zero.
    """

    nodes: dict
    data: DataSet
    tensors: dict | None = None
    names: list | None = None
    training: bool = False
    passes: tuple | None = None

    def __post_init__(self):
        self.names = self.names or [name for name in self.nodes if name not in (self.tensors or ())]
        added = {f"value_{n}": f"stop_gradient({n})" for n in self.names}
        added |= {f"weights_{n}": f"parameter({n}.shape, init=normal)" for n in self.names}
        added |= {f"loss_{n}": f"weights_{n} * sin({n})" for n in self.names}
        self.model = model_of(self.nodes | added, self.data.streams, self.tensors)
        roots = [f"{kind}_{name}" for name in self.names for kind in ("value", "loss")]
        self._evaluator = Evaluator(
            self.model, roots, self.data, "double", training=self.training, passes=self.passes
        )
        self.values, gradients = self._run(self.model.tensors, self.data.columns)
        random = np.random.default_rng(1)
        self._direction = {
            name: random.normal(size=column.rows.shape)
            for name, column in gradients.items()
            if not name.startswith("weights_")
        }
        self._shifted = {h: self._run(*self._moved(h))[0] for h in (1e-6, -1e-6)}

    def _run(self, tensors, columns):
        self._evaluator.load(tensors)
        found, gradients = self._evaluator.gradients(self._evaluator.tensors_of(columns))
        return {name: found[f"value_{name}"] for name in self.names}, gradients

    def _moved(self, h):
        tensors, columns = dict(self.model.tensors), dict(self.data.columns)
        for name, direction in self._direction.items():
            if name in tensors:
                tensors[name] = tensors[name] + h * direction[0]
            else:
                columns[name] = replace(columns[name], rows=columns[name].rows + h * direction)
        return tensors, columns

    def gradients(self, name):
        """For each dense stream and each parameter."""
        tensors = self.model.tensors
        silenced = {f"weights_{n}": 0 * tensors[f"weights_{n}"] for n in self.names if n != name}
        found = self._run(tensors | silenced, self.data.columns)[1]
        return {source: found[source].rows for source in self._direction}

    def assert_gradient(self, name):
        """Along a random direction in all dense streams and parameters together."""
        weights = self.model.tensors[f"weights_{name}"]
        up, down = (np.sum(weights * np.sin(x[name].dense())) for x in self._shifted.values())
        slope = sum(np.sum(x * self._direction[key]) for key, x in self.gradients(name).items())
        np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-5, atol=1e-6, err_msg=name)
