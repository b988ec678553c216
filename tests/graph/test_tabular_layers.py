"""The layers for tables, against NumPy."""

import numpy as np
import pytest

from expctl.core.errors import Refusal
from tests.backends.computing import data_set, model_of, per_record, values

X = np.random.default_rng(0).normal(size=(6, 3))
DATA = data_set(x=per_record(X))


def test_number_embedding():
    model = model_of({"e": "number_embedding(x, 2, bins=4)"}, DATA.streams)
    edges = np.tile(np.linspace(-1, 1, 5), (3, 1))
    stored = {"quantiles": edges, "mean": 0.25, "inv_std": 4}
    statistics = {
        node.name: np.broadcast_to(stored[node.op], node.shape).astype(float)
        for node in model.graph
        if node.op in stored
    }
    model = model_of({"e": "number_embedding(x, 2, bins=4)"}, DATA.streams, statistics)
    fills = np.clip((X[..., None] - edges[:, :-1]) / 0.5, 0, 1)
    line = np.clip((X - 0.25) * 4, -5, 5)[..., None] * model.tensors["e.slope"]
    bends = np.einsum("nfb,fbd->nfd", fills - 0.25, model.tensors["e.W"]) * 8 / np.sqrt(4)
    np.testing.assert_allclose(values(model, DATA, ["e"])["e"].dense(), line + bends, atol=1e-12)


def test_each_member_is_a_network_of_its_own():
    nodes = {"h": "tabm(x, 5, members=4)", "z": "member_dense(h, 2)", "c": "copies(x, 4)"}
    model = model_of(nodes, DATA.streams)
    found, w = values(model, DATA, ["z", "c"]), model.tensors
    for m in range(4):
        h = np.maximum((X * w["h.scale"][m]) @ w["h.W1"] + w["h.b1"], 0)
        h = np.maximum(h @ w["h.W2"] + w["h.b2"], 0)
        np.testing.assert_allclose(found["z"].dense()[:, m], h @ w["z.W"][m] + w["z.b"][m])
        np.testing.assert_array_equal(found["c"].dense()[:, m], X)


def test_member_dense_needs_members():
    with pytest.raises(Refusal, match="members, size"):
        model_of({"z": "member_dense(x, 2)"}, DATA.streams)
