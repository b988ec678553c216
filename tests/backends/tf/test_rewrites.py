"""Each rewrite changes the ops, and neither a value nor a gradient."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.backends.tf.rewrites import OPTIMISATIONS, prepare
from expctl.graph.transforms.editing import Editor
from tests.backends.computing import Probe, data_set, model_of, once, per_record, per_step, values

NODES = {
    "pooled": "max_pool(relu(conv(image, 2, 2)), 2, pad=true)",
    "pooled_twice": "max_pool(max_pool(tanh(image + bias), 2, stride=1), 2)",
    "rising": "sigmoid(image)",
    "also_used": "max_pool(rising, 2)",
    "per_pixel": "max_pool(image + parameter([4, 5, 1]), 2)",
    "not_rising": "max_pool(gelu(image), 2)",
    "bias": "parameter([3])",
    "wide": "dense(steps, 5)",
    "parts": "wide[:2] * wide[-2:] + wide[0:2]",
    "overlapping": "steps[:3] * steps[1:]",
    "gates": "lstm(steps, 2)",
    "projected": "dense(dense(steps, 3, bias=false), 2)",
    "of_words": "dense(embedding(words, 3), 2)",
    "of_bags": "dense(embedding(bags, 3), 2)",
    "loss": "binary_cross_entropy(steps > 0, sigmoid(dense(steps, 4)))",
}


@once
def probed(passes):
    random = np.random.default_rng(0)
    image = per_record(random.normal(size=(2, 4, 5, 3)))
    steps = per_step([random.normal(size=(n, 4)) for n in (2, 3)])
    rows = np.eye(4)[[1, 3, 1, 1, 0]] * [[1], [2], [-1], [0], [1]]
    words, bags = (per_step([x[:2], x[2:]], sparse=True) for x in (rows, rows + np.eye(4)[2]))
    return Probe(NODES, data_set(image=image, steps=steps, words=words, bags=bags), passes=passes)


@pytest.mark.parametrize("name", NODES)
def test_values_and_gradients_are_those_of_the_plain_lowering(name):
    plain, rewritten = probed(()), probed(None)
    assert_allclose(rewritten.values[name].rows, plain.values[name].rows, atol=1e-12)
    found = rewritten.gradients(name)
    for source, expected in plain.gradients(name).items():
        assert_allclose(found[source], expected, atol=1e-12, err_msg=source)


@pytest.mark.parametrize("rewrite", OPTIMISATIONS)
def test_the_network_above_gives_each_rewrite_something_to_do(rewrite):
    graph = probed(()).model.graph
    plain, changed = (prepare(graph, list(NODES), training=True, passes=p) for p in ((), [rewrite]))
    assert plain != changed


def test_a_low_rank_term_is_never_added_to_its_matrix():
    x = np.random.default_rng(0).normal(size=(5, 4))
    data = data_set(x=per_step([x[:2], x[2:]]))
    model = model_of(
        {"W": "parameter([4, 4])", "h": "x @ W", "s": "x + past_value(s) @ W"}, data.streams
    )
    editor = Editor(model)
    a, b = editor.add_lora([model.graph["W"]], 2, 6)
    stages = prepare(editor.graph, ["h", "s"], training=True)
    assert [node.name for stage in stages for node in stage if node.shape == (4, 4)] == ["W"]

    t = {**model.tensors, a.name: x[:4, :2], b.name: x[3:]}
    found = values(replace(model, graph=editor.graph, tensors=t), data, ["h", "s"])
    whole = t["W"] + 3 * t["W_A"] @ t["W_B"]
    assert_allclose(found["h"].rows, x @ whole)
    assert_allclose(found["s"].rows[1], x[1] + x[0] @ whole)


def test_a_sigmoid_that_rounds_to_one_still_has_its_loss():
    data = data_set(z=per_record([[60.0]]))
    model = model_of({"loss": "binary_cross_entropy(0, sigmoid(z))"}, data.streams)
    assert_allclose(values(model, data, ["loss"], "float")["loss"].rows, [60])
