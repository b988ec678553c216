"""`expctl predict`, `Model.predict_records` and raw ONNX give what `write` gives."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from scipy.special import softmax

import expctl
from tests.actions.tools import experiment

RELEASED = Path(__file__).parent / "releases" / "format1"
COMMANDS = """
    command: [train, write, export]
    sgd: {max_epochs: 1, minibatch_size: 8, learning_rate: 0.1}
    write: {writer: csv, data: new}
    export: {inputs: raw}
"""
TABLE = """
    reader:
      files: {train: train.csv, new: new.csv}
      missing_values: [-999]
      streams:
        x: {columns: [1, 2, 3], text_columns: [3]}
        site: {categorical: true}
        dose: {}
        kind: {categorical: true}
    network:
      nodes:
        z: dense(relu(dense(normalize(x), 8) + dense(site, 8) + dense(dose, 8)), kind.dim)
        p: softmax(z)
        total: reduce_sum(z)
        ce: cross_entropy_with_softmax(kind, z)
      criterion: ce
      outputs: [z, p, total]
"""
NEW = [
    {"dose": 1.5, "site": "north", "zip": "20", "town": "Bonn", "age": 30.5},
    {"dose": 0.5, "site": "south", "zip": "10", "town": "Oslo", "age": None},
    {"dose": 2.0, "site": "east", "zip": "99", "town": None, "age": -999},
]
KINDS = ["cat", "dog", "eel"]


def answers(cli, *arguments):
    return pd.read_csv(io.StringIO(cli("predict", *arguments).out))


def scores(frame, node, classes):
    return frame[[f"{node}.{name}" for name in classes]].to_numpy()


def onnx_session():
    return onnxruntime.InferenceSession("out/export.onnx")


def train_on_table(cli):
    """Gives what `write` made of the new rows. Only the model and those rows are left."""
    random = np.random.default_rng(0)
    rows = [
        f"{n},{random.normal(40, 9)},{['Rome', 'Bonn'][n % 2]},{10 * (n % 4)},"
        f"{['north', 'south'][n % 5 > 1]},{n % 7},{KINDS[n % 3]}"
        for n in range(40)
    ]
    Path("train.csv").write_text("\n".join(["id,age,town,zip,site,dose,kind", *rows]))
    pd.DataFrame(NEW).to_csv("new.csv", index=False)
    cli(experiment(COMMANDS, TABLE))
    shutil.copy("out/model.safetensors", "alone.safetensors")
    Path("train.csv").unlink()
    Path("x.yaml").unlink()
    return pd.read_csv("out/write.csv")


def test_rows_from_any_source_get_the_answers_of_write(cli):
    written = train_on_table(cli)
    z = scores(written, "z", KINDS)
    pd.DataFrame(NEW).to_parquet("new.parquet")
    model = expctl.load_model("alone.safetensors")
    cli("predict", "out", "new.csv", "-o", "a.parquet")
    cli("predict", "out", "new.csv", "-o", "a.npz")
    as_text = [{key: "" if v is None else str(v) for key, v in row.items()} for row in NEW]
    sources = [NEW, as_text, pd.DataFrame(NEW), pa.Table.from_pylist(NEW), Path("new.parquet")]
    for found in (
        answers(cli, "alone.safetensors", "new.csv"),
        pd.read_parquet("a.parquet"),
        pd.DataFrame(dict(np.load("a.npz"))),
        *(model.predict_records(source).to_pandas() for source in sources),
    ):
        parts = ["", *(f".{kind}" for kind in KINDS)]
        assert list(found) == [*(node + part for node in "zp" for part in parts), "total"]
        for node in "zp":
            assert scores(found, node, KINDS) == pytest.approx(softmax(z, axis=1), abs=1e-6)
            assert found[node].tolist() == [KINDS[at] for at in z.argmax(axis=1)]
        assert found["total"].tolist() == pytest.approx(z.sum(axis=1), abs=1e-5)

    session = onnx_session()
    declared = {each.name: (each.type, each.shape) for each in session.get_inputs()}
    kinds = dict.fromkeys(["town", "zip", "site"], "string") | {"age": "float", "dose": "float"}
    assert declared == {name: (f"tensor({kind})", ["batch"]) for name, kind in kinds.items()}
    frame = pd.DataFrame(NEW)
    feed = {
        name: frame[name].to_numpy("f4")
        if kind == "float"
        else frame[name].fillna("").to_numpy(object)
        for name, kind in kinds.items()
    }
    assert session.run(["z"], feed)[0] == pytest.approx(z, abs=1e-5)
    assert session.run(["z"], feed | {"town": " " + feed["town"]})[0] == pytest.approx(z, abs=1e-5)
    feed["dose"], feed["site"] = np.float32([np.nan, 0.5, 2]), np.array(["north", "south", ""])
    assert np.isnan(session.run(["z"], feed)[0]).all(axis=1).tolist() == [True, False, True]


def test_what_cannot_be_answered_is_named(cli):
    train_on_table(cli)
    model, frame = expctl.load_model("alone.safetensors"), pd.DataFrame(NEW)
    frame.rename(columns={"age": "years"}).to_csv("renamed.csv", index=False)
    refusal = cli("predict", "out", "renamed.csv", status=1)
    assert "has no column 'age', which the model needs" in refusal.err and not refusal.out
    with pytest.raises(expctl.ExpctlError, match="no column 'town'"):
        model.predict_records(frame.drop(columns="town"))
    with pytest.raises(expctl.ExpctlError, match=r"row 2: .* column age, but found 'old'"):
        model.predict_records([NEW[0], NEW[1] | {"age": "old"}])
    with pytest.raises(expctl.ExpctlError, match="input dose: sample 1 holds nan"):
        model.predict({"x": np.zeros((2, 7)), "site": ["north"] * 2, "dose": [1, np.nan]})
    assert "would overwrite" in cli("predict", "out", "new.csv", "-o", "new.csv", status=2).err
    assert "encoding" in cli("predict", "out", "new.csv", "reader.encodng=x", status=2).err
    np.savez("new.npz", x=np.zeros((1, 7)))
    assert "trained on csv data" in cli("predict", "out", "new.npz", status=1).err

    frame.assign(dose=[1, None, 2]).to_csv("gap.csv", index=False)
    assert "gap.csv, line 3" in cli("predict", "out", "gap.csv", status=1).err
    found = answers(cli, "out", "gap.csv", "reader.max_errors=1", "--keep", "site")
    assert found[["site", "row"]].to_numpy().tolist() == [["north", 1], ["east", 3]]
    assert "no column 'id'" in cli("predict", "out", "new.csv", "--keep", "id", status=1).err


def test_pictures_are_scaled_and_centred_as_in_training(cli):
    random = np.random.default_rng(0)
    for path in [*(f"train/{'ab'[n % 2]}/{n}.png" for n in range(8)), "new/1.png", "new/2.png"]:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (9, 7, 3), np.uint8)).save(path)
    np.save("mean.npy", random.uniform(0, 255, (3, 4, 5)))
    pictures = """
        reader:
          files: {train: train, new: new}
          streams:
            image: {shape: [3, 4, 5], channels_first: true, bgr: true, flip: true,
                    mean_file: mean.npy}
            y: {categorical: true}
        network:
          nodes: {z: "dense(image / 999, 2)", ce: "cross_entropy_with_softmax(y, z)"}
          criterion: ce
          outputs: [z]
    """
    log = cli(experiment(COMMANDS, pictures)).text
    Path("mean.npy").unlink()
    shutil.rmtree("train")
    z = scores(pd.read_csv("out/write.csv"), "z", "ab")
    found = answers(cli, "out", "new")
    assert found["key"].tolist() == ["1.png", "2.png"]
    assert scores(found, "z", "ab") == pytest.approx(softmax(z, axis=1), abs=1e-6)
    listed = expctl.load_model("out/model.safetensors").predict_records([{"image": "new/2.png"}])
    for one in (answers(cli, "out", "new/2.png"), listed.to_pandas()):
        assert scores(one, "z", "ab") == pytest.approx(softmax(z[1:], axis=1), abs=1e-6)

    caller = json.loads(Path("out/export.inputs.json").read_text())["streams"]["image"]["caller"]
    assert "height of 4 and a width of 5" in caller and caller in log
    pixels = [Image.open(f"new/{n}.png").resize((5, 4), Image.BILINEAR) for n in (1, 2)]
    assert onnx_session().run(["z"], {"image": np.array(pixels, "f4")})[0] == pytest.approx(
        z, abs=1e-5
    )


def test_sentences_are_split_and_looked_up_as_in_training(cli):
    Path("train.conll").write_text("to O\nRome B\n\nfrom O\nBonn B\nnow O\n\n" * 4)
    Path("new.conll").write_text("TO O\nOslo O\nnow O\n\nbonn O\n")
    Path("new.txt").write_text("TO Oslo now\nbonn\n")
    tagger = """
        reader:
          files: {train: train.conll, new: new.conll}
          streams: {words: {column: 0, lowercase: true}, tags: {column: 1, categorical: true}}
        network:
          nodes:
            h: tanh(dense(words, 3) + past_value(h))
            z: dense(h, tags.dim)
            ce: cross_entropy_with_softmax(tags, z)
          criterion: ce
          outputs: [z]
    """
    assert "in lower case" in cli(experiment(COMMANDS, tagger)).text
    Path("train.conll").unlink()
    z = scores(pd.read_csv("out/write.csv"), "z", "BO")
    model = expctl.load_model("out/model.safetensors")
    for found in (
        answers(cli, "out", "new.conll"),
        answers(cli, "out", "new.txt"),
        model.predict_records([{"words": "TO Oslo now"}, {"words": "bonn"}]).to_pandas(),
        model.predict_records([{"words": ["TO", "Oslo", "now"]}, {"words": ["bonn"]}]).to_pandas(),
    ):
        assert found[["key", "step"]].to_numpy().tolist() == [[0, 0], [0, 1], [0, 2], [1, 0]]
        assert scores(found, "z", "BO") == pytest.approx(softmax(z, axis=1), abs=1e-6)
    words = np.array([["to", "oslo", "now"], ["bonn", "", ""]])
    (padded,) = onnx_session().run(["z"], {"words": words, "steps_lengths": np.array([3, 1])})
    assert padded[words != ""] == pytest.approx(z, abs=1e-5)


def test_a_tokenizer_stays_with_the_model_and_goes_beside_the_onnx_file(cli):
    Path("train.csv").write_text("text,y\n" + "Win cash now,spam\nsee you,ham\n" * 4)
    Path("new.csv").write_text("text\nWIN a prize\nNA\n")
    messages = """
        reader:
          files: {train: train.csv, new: new.csv}
          streams: {text: {tokenizer: word, lowercase: true}, y: {categorical: true}}
        network:
          nodes: {z: "sequence_sum(dense(text, 2))", ce: "cross_entropy_with_softmax(y, z)"}
          criterion: ce
          outputs: [z]
    """
    assert "apply its tokenizer" in cli(experiment(COMMANDS, messages)).text
    Path("train.csv").unlink()
    z = scores(pd.read_csv("out/write.csv"), "z", ["ham", "spam"])
    model = expctl.load_model("out/model.safetensors")
    found = model.predict_records([{"text": "WIN a prize"}, {"text": "NA"}]).to_pandas()
    assert scores(found, "z", ["ham", "spam"]) == pytest.approx(softmax(z, axis=1), abs=1e-6)
    words = json.loads(Path("out/export.inputs.json").read_text())["streams"]["text"]["labels"]
    hot = np.eye(len(words), dtype="f4")[[[words.index(w) for w in ("win", "<unk>", "<unk>")]]]
    assert onnx_session().run(["z"], {"text": hot})[0] == pytest.approx(z[:1], abs=1e-5)

    # The config need not ask again for the encoder that the model has.
    again = ["command=write", "model_path=out/model.safetensors", "run_dir=again"]
    cli("x.yaml", *again, "~reader.streams.text.tokenizer", "~reader.streams.text.lowercase")
    assert Path("again/write.csv").read_text() == Path("out/write.csv").read_text()


def test_onnx_makes_the_calendar_of_a_date(cli):
    ends = np.array(["1900-03", "1970", "2000-03", "2001", "2023-03", "2024", "2024-03"], "M8[s]")
    drawn = np.random.default_rng(0).integers(-(10**9), 3 * 10**9, 200).astype("M8[s]")
    days = np.concatenate([ends, ends - 1, drawn, np.array(["NaT"], "M8[s]")])
    doses = np.arange(len(days), dtype="f4")
    pd.DataFrame({"day": days, "dose": doses, "y": 1}).to_csv("t.csv", index=False)
    dated = """
        reader:
          files: {train: t.csv, new: t.csv}
          streams: {x: {columns: rest, date_columns: [day]}, y: {}}
        network:
          nodes: {e: x + 0, loss: "squared_error(y, dense(x / 200, 1))"}
          criterion: loss
          outputs: [e]
    """
    assert "seconds since 1970" in cli(experiment(COMMANDS, dated)).text
    session, seconds = onnx_session(), days.view("int64")
    (found,) = session.run(["e"], {"day": seconds, "dose": doses})
    assert found == pytest.approx(pd.read_csv("out/write.csv").to_numpy(), abs=1e-5)
    (in_milliseconds,) = session.run(["e"], {"day": seconds[3:4] * 1000, "dose": doses[:1]})
    assert np.isnan(in_milliseconds).all()


def test_a_column_may_have_the_name_of_an_output(cli):
    Path("train.csv").write_text("x,z,y\n" + "".join(f"{n},{n % 3},{n % 5}\n" for n in range(9)))
    regression = """
        reader: {files: {train: train.csv, new: train.csv}, streams: {x: {columns: rest}, y: {}}}
        network:
          nodes: {z: "dense(x / 9, 1)", loss: "squared_error(y, z)"}
          criterion: loss
          outputs: [z]
    """
    cli(experiment(COMMANDS, regression))
    feed = {name: column.to_numpy("f4") for name, column in pd.read_csv("train.csv").items()}
    (found,) = onnx_session().run(["z_"], {"x": feed["x"], "z": feed["z"]})
    assert found == pytest.approx(pd.read_csv("out/write.csv").to_numpy(), abs=1e-5)


def test_a_model_of_format_1_predicts_with_its_runs_folder_or_without(cli):
    shutil.copytree(RELEASED, "old")
    model = next(Path("old/whole").glob("table*/model.safetensors"))
    shutil.copy(model, "alone.safetensors")
    more = ["command=write", "write.writer=csv", "write.data=all", "reader.files.all=old/table.csv"]
    cli("old/table.yaml", *more, f"model_path={model}", "run_dir=out")
    written = pd.read_csv("out/write.csv")
    for path in (model, "alone.safetensors"):
        found = answers(cli, path, "old/table.csv")[written.columns]
        assert found.to_numpy() == pytest.approx(softmax(written.to_numpy(), axis=1))


def test_a_random_node_draws_as_it_does_for_write(cli, tiny):
    more = "write: {writer: csv, data: new, output_nodes: [noisy]}"
    keys = "network.nodes.noisy=x + random_normal([2])", "reader.files.new=tiny.ctf"
    cli(tiny(more), *keys, "command=[train,write]", "run_dir=out")
    written = scores(pd.read_csv("out/write.csv"), "noisy", range(2))
    found = answers(cli, "out", "tiny.ctf", "--node", "noisy")
    np.testing.assert_allclose(scores(found, "noisy", range(2)), written, rtol=1e-5)
