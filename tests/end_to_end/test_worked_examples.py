"""The manual's examples of edit and write_word_and_class learn what they should."""

import re
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from expctl.graph.model import load_model
from tests.actions.tools import blobs, results

DOCS = Path(__file__).parents[2] / "docs"


def example(page, name):
    found = re.search(rf"```yaml\n# {name}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    Path(name).write_text(f"run_dir: out\n{found[1]}", encoding="utf-8")
    return name


def curve(command, metric):
    return [epoch["metrics"][metric] for epoch in results()[command]["epochs"]]


def test_layerwise_pretraining(cli):
    cli(example("edit.md", "layerwise.yaml"))
    shallow, grown, deep = (load_file(f"out/{n}.safetensors") for n in ("model", "grow", "deep"))
    assert np.array_equal(grown["h1.W"], shallow["h1.W"])
    assert results()["deeper"]["init_from"]["not_loaded"] == []
    assert deep["z.W"].shape == (32, 10)
    assert results()["test"]["metrics"]["err"] < 0.1


def test_replacing_a_head(cli):
    blobs("old.csv", 4)
    blobs("new.csv", 3, seed=1)
    old_data = "reader.files.train=old.csv", "reader.streams.y.columns=[kind]"
    cli(
        example("edit.md", "layerwise.yaml"),
        "command=train",
        "model_path=pretrained.safetensors",
        *old_data,
    )
    cli(example("edit.md", "new_head.yaml"))
    old, new = load_model("pretrained.safetensors"), load_model("out/tuned.safetensors")
    assert (old.streams["y"].labels, new.streams["y"].labels) == (tuple("wxyz"), tuple("wxy"))
    for name in old.tensors.keys() - {"z.W", "z.b"}:
        assert np.array_equal(new.tensors[name], old.tensors[name]), name
    assert curve("tune", "err")[-1] == 0


def test_a_class_based_language_model(cli):
    sentences = ["the cat sat on the mat", "a dog ran in a park"] * 60
    Path("train.txt").write_text("\n".join([*sentences, "<unk>", "<unk>"]))
    cli(example("actions.md", "language_model.yaml"))
    # Only the first of a sentence's seven words is uncertain: about log(2) / 7 = 0.1 a word.
    assert 0.09 < curve("train", "ce")[-1] < 0.2
