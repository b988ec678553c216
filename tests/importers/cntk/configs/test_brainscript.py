from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - -4", 11),
        ("2 * 3 ** 2", 36),
        ("7 % 4 + IntDiv (7, 2) + Max (1, 2)", 8),
        ("if 1 < 2 && !(2 == 3) || Fail ('lazy') then 5 else 6", 5),
        ("{ a = b + 1 ; b = 2 }.a", 3),
        ("([ a = 1 ; b = 2 ] with [ b = 5 ]).b", 5),
        ("(n => n * n) (3)", 9),
        ("{ f (a, b = 10) = a + b ; r = f (1) + f {1, b = 2} }.r", 14),
        ("{ fib (n) = if n < 2 then n else fib (n - 1) + fib (n - 2) }.fib (7)", 13),
        ("{ t[i:1..4] = if i == 1 then 1 else 2 * t[i - 1] }.t[4]", 8),
        ("Length ((1:2):3:array[0..1] (i => i))", 5),
        ("((n => n + 1) >> (n => n * 2)) (3)", 8),
        ("Length ('ab' + \"c\") /* a comment */ // another\n", 3),
    ],
)
def test_expressions(configs, expression, value):
    network = configs.network(
        f"h = LinearLayer {{Max ({expression}, 0)}} (x) ; z = LinearLayer {{2}} (h)"
    )
    assert network["nodes"]["h"] == f"dense(x, {value})"


def test_layers_stay_layers_and_names_stay_names(configs):
    network = configs.network(
        """width = 8 ; double = 2 * width
        z = Sequential (ConvolutionalLayer {width, (3:3), pad = true} : ReLU :
            MaxPoolingLayer {(2:2), stride = (2:2)} :
            DenseLayer {double, activation = Tanh, init = 'heNormal'} : LinearLayer {2}) (x)""",
        "6:6:1",
    )
    assert network["vars"] == {"width": 8}
    assert network["nodes"] == {
        "conv1": "relu(conv(x, width, 3, pad=true))",
        "pool1": "max_pool(conv1, 2)",
        "double": "2 * width",
        "dense1": "tanh(dense(pool1, double, init=he_normal))",
        "z": "dense(dense1, 2)",
        "ce": "cross_entropy_with_softmax(y, z)",
    }


def test_functions_become_macros_and_stacks_are_unrolled(configs):
    network = configs.network("""
        Block {n} = {
            apply (v) = { inner = DenseLayer {n} (v) ; out = ReLU (inner + v) }.out
        }.apply
        Stack {count, n} = LayerStack {count, i => Block {n}}
        z = LinearLayer {2} (Stack {2, 4} (x))""")
    body = {"nodes": {"inner": "dense(v, n)"}, "output": "relu(inner + v)"}
    assert network["macros"] == {"Block(v, n)": body}
    assert list(network["nodes"].values())[:2] == ["Block(x, 4)", "Block(Block1, 4)"]


def test_a_layer_that_is_applied_twice_shares_its_weights(configs):
    network = configs.network(
        "f = LinearLayer {4} ; g (v) = f (v) ; z = LinearLayer {2} (g (g (x)))"
    )
    assert "macros" not in network
    assert sum("parameter(" in text for text in network["nodes"].values()) == 2


def test_config_variables_reach_the_network(configs):
    text = configs.brainscript(
        "n = $Width$ ; z = LinearLayer {2} (LinearLayer {n, init = '$how$'} (x))"
    )
    experiment = configs.convert(text, "width=7", "how=xavier").experiment
    assert experiment["vars"] == {"width": 7}
    assert experiment["network"]["vars"] == {"n": "${vars.width}"}
    assert experiment["network"]["nodes"]["dense1"] == "dense(x, n, init=xavier)"


def test_an_initialiser_keeps_its_spread_where_cntk_counts_fans_differently(configs):
    body = """W = ParameterTensor {(2:2:1:2), init = 'heUniform'}
        z = Convolution (W, x, (2:2), autoPadding = false, mapDims = 2)"""
    # CNTK takes all axes after the first for inputs: 2·1·2, as many as our 2·2·1.
    assert "scale" not in configs.network(body, "2:2:1")["nodes"]["W"]
    wider = body.replace("heUniform", "glorotUniform")
    assert f"scale={(12 / 6) ** 0.5:.6g}" in configs.network(wider, "2:2:1")["nodes"]["W"]


def test_only_the_axis_that_is_stepped_along_is_a_sequence(configs):
    body = (
        "t = DynamicAxis () ; z = LinearLayer {2} (BS.Sequences.Last (RecurrentLSTMLayer {3} (x)))"
    )
    text = configs.brainscript(body).replace("Input {4}", "Input {4, dynamicAxis = t}")
    experiment = configs.convert(text).experiment
    assert experiment["reader"]["streams"] == {
        "x": {"shape": [4], "sequence": "t"},
        "y": {"shape": [2]},
    }
    assert experiment["network"]["nodes"]["lstm1"] == "last(lstm(x, 3, initial=0.1))"


def test_a_long_chain_of_delays_keeps_its_shape(configs):
    body = "z = Parameter (2, 0) * LayerStack {40, i => DelayLayer {}} (x)"
    assert configs.convert(configs.brainscript(body), cntk_weights=True).arrays[
        "weights/W.npy"
    ].shape == (4, 2)


def test_nodes_added_to_a_loaded_model_join_the_network(configs):
    text = configs.brainscript("z = LinearLayer {2} (x)")
    reader = text[text.index("reader = [") : text.rindex("]")]
    builder = """{ y = Input {2} ; old = BS.Network.Load ("$modelPath$")
        errs = ClassificationError (y, old.z, tag = "evaluation") }"""
    check = f"check = [ action = test ; BrainScriptNetworkBuilder = {builder}\n{reader} ]"
    experiment = configs.convert(text + check, "modelPath=m", "command=fit:check").experiment
    assert experiment["network"]["nodes"]["errs"] == "classification_error(y, z)"
    assert "metrics" not in experiment["network"]
    assert experiment["check"] == {"action": "test", "eval_nodes": ["errs"]}


def test_evaluation_stops_after_so_many_steps(configs, monkeypatch):
    monkeypatch.setattr("expctl.importers.cntk.languages.preparation.MAX_STEPS", 2000)
    body = "f (n) = if n > 40 then 1 else f (n + 1) + f (n + 1) ; z = f (0)"
    assert "more than 2,000 steps" in configs.refusal(configs.brainscript(body))


@pytest.mark.parametrize(("device", "width"), [("-1", 3), ("cpu", 3), ("1", 5), ("auto", 4)])
def test_the_network_sees_device_id(configs, device, width):
    text = configs.brainscript("z = LinearLayer {2} (LinearLayer {Max (4 + deviceId, 0)} (x))")
    nodes = configs.convert(text, f"deviceId={device}").experiment["network"]["nodes"]
    assert nodes["dense1"] == f"dense(x, {width})"


@pytest.mark.parametrize("builder", ['(new ComputationNetwork include "n.bs")', '(include "n.bs")'])
def test_an_include_can_be_an_expression(configs, builder):
    text = configs.brainscript("z = LinearLayer {2} (x)")
    record = text[text.index("{") : text.rindex("}") + 1]
    Path("n.bs").write_text(record)
    assert (
        configs.convert(text.replace(record, builder)).experiment
        == configs.convert(text).experiment
    )


@pytest.mark.parametrize("spare", ["Exp (ce)", "ROIPooling (x)", "Tanh (x + Parameter (3, 1))"])
def test_an_unused_node_that_cannot_be_converted_is_left_out(configs, spare):
    used = "z = LinearLayer {2} (x) ; p = Softmax (z)"
    imported = configs.convert(configs.brainscript(f"{used} ; spare = {spare}"))
    assert imported.experiment["network"] == configs.network(used)
    assert "spare: left out" in str(imported.remarks)
    for use in ("outputNodes = (spare)", "e = Abs (spare, tag='evaluation')"):
        assert "x.cntk:4" in configs.refusal(
            configs.brainscript(f"{used} ; spare = {spare} ; {use}")
        )


def test_a_mistake_in_an_included_file_is_reported_there(configs):
    Path("blocks.bs").write_text("\nBlock (v) = Sigmod (v)")
    refusal = configs.refusal(configs.brainscript('include "blocks.bs"\nz = Block (x)'))
    assert refusal.startswith("blocks.bs:2: Sigmod is not defined")
    assert refusal.endswith("did you mean Sigmoid?")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "\nz = ROIPooling (x)",
            "x.cntk:5: ROIPooling is not defined, or is one of CNTK's that cannot",
        ),
        ("z = x +* 2", "x.cntk:4: not valid BrainScript: unexpected '*'"),
        (
            "z = DenseLayer {2, activaton = ReLU} (x)",
            "x.cntk:4: DenseLayer: its argument activaton is unknown",
        ),
        (
            "\n\nz = Parameter (2, 5) * x",
            "x.cntk:6: Parameter: is [2 x 5], but its use needs [2 x 4]",
        ),
        ("z = x + Parameter (3, 1)", "x.cntk:4: z, once converted:"),
        ("z = TransposeTimes (1, x)", "x.cntk:4: z, once converted:"),
        ("z = z + 1", "depends on itself"),
        ("f (n) = f (n + 1) ; z = f (0)", "calls nest more than 3,000 deep"),
        ("a = array[0..1e9] (i => i) ; z = a[0]", "more than 10,000 elements"),
        (
            "z = new ComputationNode { operation = 'Crop' }",
            "new ComputationNode cannot be converted",
        ),
        (
            "z = LinearLayer {2} (x) ; root = Sqrt (SquareError (y, z), tag='evaluation')",
            "Sqrt: works on a criterion's sum",
        ),
        (
            "z = BatchNormalizationLayer {blendTimeConstant = 9} (x)",
            "blendTimeConstant cannot be converted",
        ),
    ],
)
def test_mistakes_name_the_construct_and_the_line(configs, body, message):
    assert message in configs.refusal(configs.brainscript(body))
