import pytest

from expctl.core.errors import Refusal
from expctl.core.streams import Stream
from expctl.graph.analysis.directions import directions
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, read_outline, save_model
from expctl.graph.options import NetworkOptions

STREAMS = {"x": Stream((3,)), "y": Stream((2,)), "w": Stream((1,))}
NODES = {
    "z": "dense(x, 2)",
    "ce": "cross_entropy_with_softmax(y, z)",
    "err": "classification_error(y, z)",
    "mse": "squared_error(y, z)",
    "loss": "reduce_sum(z * y)",
    "other": "reduce_max(z)",
}


def graph_with(expression, **keys):
    network = NetworkOptions(nodes=NODES | {"accuracy": expression}, criterion="loss", **keys)
    return build_graph(network, STREAMS)


LOWER = [
    "err",
    "100 * err",
    "exp(ce)",
    "ce / log(2)",
    "2 ** ce",
    "ce + 0.1 * err",
    "ce * err",
    "3 * loss - 1",
    "sqrt(mse)",
    "reduce_sum(abs(z - y))",
    "reduce_mean((z - y) ** 2) ** 0.5",
    "reduce_sum((z - y) * (z - y))",
    "reduce_sum(abs((z - y) / y))",
    "reduce_sum(abs(z - y) / (abs(y) + 1e-6))",
    "reduce_sum(square((z - y) * inv_std(y)))",
    "1 - cosine_similarity(y, z)",
    "argmax(z) != argmax(y)",
    "reduce_sum(where(w, err, 0))",
    "1 - (1 - err)",
]
HIGHER = [
    "1 - err",
    "-ce",
    "-2 * ce",
    "ce / -2",
    "ce / log(0.5)",
    "0.5 ** ce",
    "mse ** -1",
    "(1 - err) * 100",
    "square(1 - err)",
    "10 * log(1 / mse) / log(10)",
    "cosine_similarity(y, z)",
    "argmax(z) == argmax(y)",
    "reduce_mean(abs(z - y) < 0.1)",
    "1 - mse / reduce_sum(square(y - mean(y)))",
]
UNKNOWN = [
    "other",
    "reduce_sum(abs(z))",
    "reduce_sum(z - y)",
    "ce - err",
    "ce / err",
    "ce + other",
    "sin(ce)",
    "square(loss)",
    "reduce_sum(w * err)",
    "argmax(z) == 0",
    "err * (1 - err)",
]


@pytest.mark.parametrize(
    ("expressions", "direction"), [(LOWER, "lower"), (HIGHER, "higher"), (UNKNOWN, None)]
)
def test_a_direction_follows_from_the_graph_and_not_the_name(expressions, direction):
    found = {text: directions(graph_with(text)).get("accuracy") for text in expressions}
    assert found == dict.fromkeys(expressions, direction)


def test_a_declared_direction_wins_passes_on_and_is_saved(tmp_path):
    graph = graph_with("-other", maximize=["other", "err"])
    save_model(tmp_path / "m", Model.initial(graph, STREAMS, 1, "float32"))
    found = directions(read_outline(tmp_path / "m").graph)
    assert [found[name] for name in ("other", "err", "accuracy")] == ["higher", "higher", "lower"]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"maximize": "acuracy"}, "did you mean accuracy"),
        ({"maximize": "other", "minimize": "other"}, "in network.minimize too"),
        ({"maximize": "loss"}, "training minimises the criterion"),
    ],
)
def test_refusals(keys, says):
    with pytest.raises(Refusal, match=says):
        graph_with("err", **keys)
