"""An imported model is one that a user could have made here."""

from collections import Counter

from tests.importers.cntk.model.recorded import imported


def ops(name):
    return Counter(node.op for node in imported(name).graph)


def test_names_and_roles_are_kept():
    graph = imported("classifier").graph
    assert {"x", "y", "hidden", "hidden.W", "hidden.b", "z", "z.W", "z.b"} < set(graph.names)
    assert (graph.criterion, graph.metrics, graph.outputs) == ("ce", ("errs",), ("z",))
    assert graph["errs"].op == "classification_error"


def test_a_checkpoint_gives_its_loss_and_metric():
    graph = imported("checkpoint").graph
    assert (graph.criterion, graph.metrics, graph.outputs) == ("loss", ("metric",), ("z",))
    assert (graph["loss"].op, graph["metric"].op) == ("reduce_sum", "reduce_max")


def test_unnamed_layers_are_numbered_from_the_input():
    graph = imported("mlp").graph
    assert (graph["dense1.W"].shape, graph["dense2.W"].shape) == ((4, 5), (5, 3))


def test_a_shared_layer_has_one_set_of_parameters():
    assert len(imported("shared").graph.parameters) == 4


def test_batch_norm_statistics_are_buffers():
    model = imported("residual")
    norms = [node for node in model.graph if node.op == "batch_normalize"]
    assert len(norms) == 4
    for node in norms:
        kinds = [model.graph[name].op for name in node.inputs[1:]]
        assert kinds == ["parameter"] * 2 + ["buffer"] * 3


def test_images_and_kernels_are_not_rearranged_at_each_layer():
    assert ops("residual")["transpose"] <= 2


def test_dropout_keeps_its_rate():
    (dropout,) = [node for node in imported("inception").graph if node.op == "dropout"]
    assert dropout.attrs["rate"] == 0.3


def test_the_ends_of_a_sequence_are_single_ops():
    found = ops("ends")
    assert (found["first"], found["last"], found["sequence_gather"]) == (1, 1, 0)


def test_streams_are_sequences_only_where_that_matters():
    assert imported("mlp_steps").streams["x"].axis is None
    words = imported("bilstm").streams["x"]
    assert (words.axis, words.sparse, words.shape) == ("steps", True, (7,))
    assert imported("encoder_decoder").streams["y"].axis == "other"


def test_double_precision_is_kept():
    assert {array.dtype.name for array in imported("mlp_double").tensors.values()} == {"float64"}
