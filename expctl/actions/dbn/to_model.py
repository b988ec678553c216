"""From a DBN to a model."""

import numpy as np

from expctl.actions.dbn.file import Dbn
from expctl.core.streams import Array, Stream
from expctl.graph.graph import Graph
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model
from expctl.graph.options import NetworkOptions


def model_of(dbn: Dbn, classes: int | None, seed: int, dtype: str) -> Model:
    """A DBN's model, with CNTK's names. `classes` adds a fresh output layer of that size."""
    inputs = len(dbn.layers[0].weights)
    shapes = [layer.weights.shape for layer in dbn.layers]
    shapes += [(shapes[-1][1], classes)] if classes else []
    nodes = {
        "MeanOfFeatures": "mean(features)",
        "InvStdOfFeatures": "inv_std(features)",
        "MVNormalizedFeatures": "(features - MeanOfFeatures) * InvStdOfFeatures",
    }
    below = "MVNormalizedFeatures"
    for i, shape in enumerate(shapes):
        name = "HLast" if i == len(shapes) - 1 else f"H{i + 1}"
        affine = f"{below} @ W{i} + B{i}"
        nodes[f"W{i}"] = f"parameter({list(shape)})"
        nodes[f"B{i}"] = f"parameter([{shape[1]}], value=0)"
        nodes[name] = affine if name == "HLast" or dbn.layers[i].is_linear else f"sigmoid({affine})"
        below = name
    nodes |= {
        "ce": "cross_entropy_with_softmax(labels, HLast)",
        "err": "classification_error(labels, HLast)",
        "Prior": "mean(labels)",
        "LogOfPrior": "log(maximum(Prior, 1e-37))",
        "ScaledLogLikelihood": "HLast - LogOfPrior",
    }
    if shapes[-1][1] == 1:  # A single output is no choice among classes.
        nodes["ce"] = nodes["err"] = "squared_error(labels, HLast)"
    network = NetworkOptions(
        nodes=nodes, criterion="ce", metrics=("err",), outputs=("ScaledLogLikelihood",)
    )
    streams = {"features": Stream((inputs,)), "labels": Stream((shapes[-1][1],))}
    graph = build_graph(network, streams)
    given = _tensors(dbn, inputs // len(dbn.mean))
    fresh = Graph({node.name: node for node in graph if node.name not in given})
    tensors = {name: np.ascontiguousarray(value, dtype) for name, value in given.items()}
    return Model(graph, {**Model.initial(fresh, streams, seed, dtype).tensors, **tensors}, streams)


def _tensors(dbn: Dbn, frames: int) -> dict[str, Array]:
    tensors = {
        "MeanOfFeatures": np.tile(dbn.mean, frames),
        "InvStdOfFeatures": np.tile(1 / dbn.deviation.astype(np.float64), frames),
    }
    for i, layer in enumerate(dbn.layers):
        tensors |= {f"W{i}": layer.weights, f"B{i}": layer.bias}
    return tensors if dbn.priors is None else tensors | {"Prior": dbn.priors}
