from pathlib import Path

NETWORK = """
load = library
run = net
library = [
    spread = 2
    Affine(in, rows, cols) {
        W = Parameter(rows, cols, init=gaussian, initValueScale=spread)
        B = parameter(rows, init="fixedValue", value=0)
        sum = Plus(Times(w, in), b)
    }
    Scored(in, cols, target) = [
        Scored = CrossEntropyWithSoftmax(target, Z)
        z = Affine(in, 2, cols)
    ]
    Squash(v) = Tanh(v)
]
net = [
    Hidden = $width$  # from the config
    x = Input(4, tag=feature)
    y = Input(2, tag="label")
    h = Squash(Affine(X, hidden, 4))
    CE = Scored(h, hidden, y, tag=Criteria)
    Err = ErrorPrediction(y, ce.z.sum)
    EvalNodes = (err)
    OutputNodes = (CE.z)
]
"""


def test_macros_stay_macros_unless_their_insides_are_used(configs):
    network = configs.convert(configs.ndl(NETWORK), "width=3").experiment["network"]
    weights = {
        "W": "parameter([cols, rows], init=gaussian, scale=spread)",
        "B": "parameter([rows], value=0)",
    }
    assert network == {
        "vars": {"Hidden": "${vars.width}", "spread": 2},
        "macros": {
            "Affine(in_, rows, cols)": {"nodes": weights, "output": "in_ @ W + B"},
            "Squash(v)": "tanh(v)",
        },
        "nodes": {
            "h": "Squash(Affine(x, Hidden, 4))",
            "CE_z": "Affine(h, 2, Hidden)",
            "CE": "cross_entropy_with_softmax(y, CE_z)",
            "Err": "classification_error(y, CE_z)",
        },
        "criterion": "CE",
        "metrics": ["Err"],
        "outputs": ["CE_z"],
    }


def test_a_delay_may_name_a_later_node_and_starts_at_a_tenth(configs):
    text = """x = Input(4) ; y = Input(2)
        before = Delay(2, h, delayTime=3, needGradient=true)
        h = Tanh(Plus(Times(Parameter(2, 4), x), before))
        se = SquareError(y, h, tag=criterion)"""
    imported = configs.convert(configs.ndl(text))
    assert (
        imported.experiment["network"]["nodes"]["before"]
        == "past_value(h, steps=3, initial=0.1, shape=[2])"
    )
    assert imported.remarks == ["net.ndl:2: needGradient: no effect; Delay has no such argument"]


def test_mistakes_name_the_ndl_file(configs):
    assert configs.refusal(configs.ndl("x = Input(4)\n\nz = GMMLogLikelihood(x)")).startswith(
        "net.ndl:3: GMMLogLikelihood: it is not defined, or cannot be converted"
    )
    assert "nest more than" in configs.refusal(configs.ndl("F(a) = F(a)\nz = F(1)"))


def test_a_kernel_from_a_file_is_not_taken_in_the_wrong_layout(configs):
    Path("w.txt").write_text("1 2 3 4 5 6 7 8\n8 7 6 5 4 3 2 1\n")
    text = """x = ImageInput(2, 2, 2) ; y = Input(2)
        Slide(v) = Convolution(Parameter(2, 8, initFromFilePath="w.txt"), v, 2, 2, 2, 1, 1)
        se = SquareError(y, Slide(x), tag=criterion)"""
    assert 'unshared weights can have imageLayout="HWC"' in configs.refusal(configs.ndl(text, 8))


def test_a_bare_number_is_too_small_to_pool(configs):
    text = """x = Input(4) ; y = Input(2)
        se = SquareError(y, MaxPooling(2, 2, 2, 2, 2), tag=criterion)"""
    assert configs.refusal(configs.ndl(text)).startswith("net.ndl:2: ")
