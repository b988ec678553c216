"""`expctl init --from`, with tiny random models. At a rate of 0, a run has the formulas' values."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.special import softmax

import expctl
from expctl.config.yaml_files import read_yaml
from expctl.graph.model import load_model
from tests.huggingface import tiny_models as tiny
from tests.huggingface.tiny_models import write_model

PAGE = Path(__file__).parents[2] / "docs" / "pretrained.md"
MODEL = "out/model.safetensors"
ONE_EPOCH = "t.yaml", "run_dir=out", "sgd.max_epochs=1"
STILL = "sgd.learning_rate=0"
TAGGED = "The O\ncats B-PET\nsat O\non O\nmats B-THING\n\n"


def init(cli, data, family, *flags, status=0, **config):
    tensors = write_model(family, **config)
    return tensors, cli("init", data, "--from", "tiny", "-o", "t.yaml", *flags, status=status).text


def reviews():
    rows = (
        f"{n},{'the cat sat ' * (1 + n % 3)}{'on mat' * (n % 2)},{'ab'[n % 2]}" for n in range(40)
    )
    Path("t.csv").write_text("\n".join(["id,review,kind", *rows]))
    return "t.csv"


def pictures():
    for n in range(20):
        Path("photos", "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(tiny.PICTURE // (1 + n)).save(f"photos/{'ab'[n % 2]}/{n}.png")
    return "photos"


def written(name, text):
    Path(name).write_text(text)
    return name


@pytest.mark.slow
def test_pictures_go_to_an_onnx_file_of_the_body_and_a_new_head(cli):
    tensors, _ = init(cli, pictures(), tiny.vit)
    cli(*ONE_EPOCH, STILL)
    model = load_model(MODEL)
    hidden, _ = tiny.vit(tensors, tiny.PICTURE)
    z = hidden[0] @ model.tensors["z.W"] + model.tensors["z.b"]
    session = onnxruntime.InferenceSession(next(Path("out").glob("*.onnx")))
    (found,) = session.run(None, {"image": tiny.PICTURE[None].astype("f4")})
    assert_allclose(found[0], softmax(z), rtol=1e-3)
    assert model.pretrained == "tiny"
    assert "a height of 16" in Path("out/export.inputs.json").read_text()


@pytest.mark.slow
def test_a_word_is_tagged_by_its_first_subword(cli):
    too_long = "cats O\n" * tiny.POSITIONS
    tensors, said = init(cli, written("t.conll", TAGGED * 20 + too_long), tiny.distilbert)
    assert "skipped for their length: 1" in said
    cli(*ONE_EPOCH, STILL, "command=train")
    head = load_model(MODEL).tensors
    hidden, _ = tiny.distilbert(tensors, [2, 5, 9, 1, 8, 9, 3])
    wanted = softmax(hidden[[1, 3, 4]] @ head["z.W"] + head["z.b"], -1)
    model = expctl.load_model(MODEL)
    for data in ([{"words": "cats zebra mats"}], written("new.txt", "cats zebra mats\n")):
        assert_allclose(model.predict_records(data)["prediction.O"], wanted[:, 2], rtol=1e-3)


@pytest.mark.slow
def test_a_language_model_goes_on_from_its_own_scores(cli):
    text = written("t.txt", "the cat sat on the mat .\n" * 40)
    tensors, _ = init(cli, text, tiny.gpt2, "--task", "language")
    cli("t.yaml", "run_dir=out", STILL, "sgd.max_steps=1", "generate.max_length=3")
    found = expctl.load_model(MODEL).predict({"tokens": [np.array([4, 5, 6])]})
    assert_allclose(found["logits"][0], tiny.gpt2(tensors, [4, 5, 6])[1], atol=1e-4)
    assert set(Path("out/generate.txt").read_text().split()) <= set(tiny.WORDS)


@pytest.mark.slow
def test_the_manuals_lora_trains_only_the_terms_and_the_head(cli):
    tensors, said = init(cli, reviews(), tiny.bert, architectures=["BertForMultipleChoice"])
    assert "review is read as text" in said
    recipe = re.search(r"(?s)```yaml\n(command: \[prepare.*?)```", PAGE.read_text("utf-8"))[1]
    own = re.sub(r"(?m)^(command:.*|train:\n.*)\n", "", Path("t.yaml").read_text())
    written("t.yaml", own + recipe.replace("reviews.", "t."))
    cli(*ONE_EPOCH)
    first, last = (load_model(path).tensors for path in ("out/prepare.safetensors", MODEL))
    moved = {name for name in first if not np.array_equal(first[name], last[name])}
    terms = {f"blocks.{n}.{p}.W_{f}" for n in range(tiny.LAYERS) for p in "qv" for f in "AB"}
    assert {"z.W", "blocks.1.v.W_B"} <= moved <= terms | {"z.W", "z.b"}
    merged = expctl.load_model("out/merge.safetensors")
    found = expctl.load_model("out/prepare.safetensors").predict(
        {"tokens": [np.array([2, 5, 3])]}, "hidden"
    )
    assert_allclose(found["hidden"][0], tiny.bert(tensors, [2, 5, 3])[0], atol=1e-4)
    assert merged.predict_records([{"review": "the cat"}])["prediction"][0].as_py() in "ab"


@pytest.mark.parametrize(
    ("data", "family", "says"),
    [
        (reviews, tiny.vit, "tiny is a model of pictures"),
        (pictures, tiny.bert, "tiny is a model of text"),
        (
            lambda: written("t.txt", "the cat sat\non a mat by the door\n" * 30),
            tiny.bert,
            "next token",
        ),
        (lambda: written("t.csv", "a,b\n" + "1.5,x\n2,y\n" * 9), tiny.bert, "no column of text"),
    ],
)
def test_data_that_the_model_cannot_read_is_refused_and_nothing_is_written(cli, data, family, says):
    assert says in init(cli, data(), family, status=2)[1]
    assert not list(Path().glob("t.*[ls]"))


def test_no_model_beside_the_experiment_is_overwritten(cli):
    written("t.pretrained.safetensors", "mine")
    assert "exists" in init(cli, reviews(), tiny.bert, status=2)[1]


def test_a_tables_other_columns_join_the_text_and_a_number_can_be_predicted(cli):
    rows = (f"the cat sat on {n} mats,{n % 7 / 2},{'xyz'[n % 3]},{n * 1.5}" for n in range(40))
    data = written("t.csv", "\n".join(["review,weight,shop,price", *rows]))
    init(cli, data, tiny.gpt2, "--label", "price")
    cli("check", "t.yaml")
    experiment = read_yaml("t.yaml")
    assert list(experiment["reader"]["streams"]) == ["tokens", "features", "categories", "target"]
    assert "others" in experiment["network"]["nodes"]["h"]
