"""The bundled experiments learn. The slower ones are cut short, and judged against chance."""

import json
from pathlib import Path

import pytest


def results():
    entries = json.loads(Path("out/results.json").read_text())["results"]
    return {entry["command"]: entry for entry in entries}


def test_the_default_experiment(cli):
    cli("command=[train,test]", "run_dir=out")
    assert results()["test"]["samples"] == 359  # a fifth of 1,797
    assert results()["test"]["metrics"]["err"] <= 0.03


@pytest.mark.parametrize(
    ("name", "epochs", "bound"),
    [
        ("digit_rows", 3, 0.15),  # chance is 0.9
        ("tagger", 2, 0.02),  # with no memory, a city's tag is a guess among three
        ("encoder_decoder", 4, 0.4),  # chance is above 0.75
    ],
)
def test_the_sequence_experiments(cli, name, epochs, bound):
    cli(f"experiment={name}", f"sgd.max_epochs={epochs}", "run_dir=out")
    assert results()["test"]["metrics"]["err"] < bound


def test_the_pipeline(cli):
    cli("experiment=pipeline", "run_dir=out")
    assert list(results()) == ["train", "cv", "svd", "retrain", "test", "plot", "export"]
    assert results()["test"]["metrics"]["err"] < 0.05
    full, small = (Path(f"out/{m}.safetensors").stat().st_size for m in ("full/model", "model"))
    assert small < 0.7 * full
    assert Path("out/plot.dot").exists()
    assert list(Path("out").glob("*.onnx"))
