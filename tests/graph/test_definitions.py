"""A checkpoint's identity depends neither on default attributes nor on generated names."""

from pydantic import PositiveInt

from expctl.core.options import OneOrMore
from expctl.core.streams import Shape, Stream
from expctl.graph import functions
from expctl.graph.functions import Operand, op
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, load_model, save_model
from expctl.graph.options import NetworkOptions
from expctl.training.checkpoints.identity import of_nodes


def model_of(expression):
    streams = {"x": Stream((3,))}
    nodes = {"h": expression, "loss": "squared_error(h, x)"}
    graph = build_graph(NetworkOptions(nodes=nodes, criterion="loss"), streams)
    return Model.initial(graph, streams, 1, "float32")


def test_an_op_can_gain_arguments_and_keep_its_checkpoints(monkeypatch):
    monkeypatch.setattr(functions, "_OWN", {})

    @op
    def bend(x: Operand, by: float = 1) -> Shape:
        return x.shape

    first = model_of("tanh(bend(dense(x, 3), 2))")
    before = of_nodes(first)
    save_model("model.safetensors", first)

    @op
    def bend(  # noqa: F811
        x: Operand, by: float = 1, window: int | None = None, heads: OneOrMore[PositiveInt] = 1
    ) -> Shape:
        return x.shape

    assert of_nodes(model_of("tanh(bend(dense(x, 3), 2))")) == before
    assert of_nodes(load_model("model.safetensors")) == before
    for changed in ("3", "2, window=4", "2, heads=2"):
        assert of_nodes(model_of(f"tanh(bend(dense(x, 3), {changed}))")) != before


def test_generated_names_are_no_part_of_a_checkpoints_identity():
    plain = model_of("tanh(dense(x, 3)) * 2")
    # A node that is made and never used shifts the numbers of those after it.
    shifted = model_of("[exp(x), tanh(dense(x, 3)) * 2][1]")
    needed = [{n.name for n in model.graph.needed(["loss"])} for model in (plain, shifted)]
    assert needed[0] != needed[1]
    assert of_nodes(plain) == of_nodes(shifted)
