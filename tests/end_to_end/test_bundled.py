"""The bundled experiments learn. The slower ones are cut short, and judged against chance."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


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


NO_VALIDATION = ("~reader.holdout.validation", "objective=null")


def pictures(node):
    """What `write` made of a node, a row for each picture."""
    files = sorted(Path(f"out/write.{node}").iterdir())
    return np.array([np.ravel(Image.open(file)) for file in files], float)


def nearest(rows, others):
    """The squared distance of each row to the nearest of the others, and which that is."""
    distances = np.square(rows[:, None] - others).sum(axis=-1)
    return distances.min(axis=1), distances.argmin(axis=1)


def assert_digits_of_many_kinds(drawn, real):
    """They are much nearer to real ones than are pixels drawn one by one, and they differ."""
    distances, neighbours = nearest(drawn, real)
    unrelated = np.random.default_rng(0).permuted(real, axis=0)
    assert distances.mean() < 0.6 * nearest(unrelated, real)[0].mean()
    assert len(np.unique(drawn, axis=0)) == len(drawn)
    assert len(set(neighbours)) > len(drawn) / 3
    assert drawn.var(axis=0).sum() > real.var(axis=0).sum() / 3


@pytest.mark.slow
def test_the_gpt_spells_a_number_that_it_has_not_seen(cli):
    cli("experiment=gpt", "sgd.max_steps=200", *NO_VALIDATION, "run_dir=out")
    # With 30 characters a line, the number alone costs ln(900) / 30 = 0.227. Guessing its
    # words would double that, and seeing the next character would undercut it.
    assert 0.22 < results()["test"]["metrics"]["ce"] < 0.3
    assert Path("out/generate.txt").read_text() == " three hundred sixty two\n"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "epochs"), [("vit", 4), ("augmented", 5)])
def test_the_picture_classifiers(cli, name, epochs):
    cli(f"experiment={name}", f"sgd.max_epochs={epochs}", *NO_VALIDATION, "run_dir=out")
    assert results()["test"]["metrics"]["err"] < 0.1  # chance is 0.9, and 0.75


@pytest.mark.slow
def test_the_unet_writes_the_masks_that_it_was_scored_on(cli):
    cli("experiment=unet", "sgd.max_epochs=2", *NO_VALIDATION, "run_dir=out")
    truth, predicted = pictures("truth"), pictures("z")
    wrong = np.mean(truth != predicted)
    assert wrong < np.mean(truth != 0) / 5  # to call all of it ground
    assert wrong == pytest.approx(results()["test"]["metrics"]["err"], abs=1e-6)


@pytest.mark.slow
def test_the_vae_reconstructs_and_draws(cli):
    cli(
        "experiment=vae",
        "sgd.max_epochs=10",
        *NO_VALIDATION,
        "command=[train,write]",
        "run_dir=out",
    )
    real = pictures("x")
    assert np.square(pictures("reconstruction") - real).mean() < real.var(axis=0).mean() / 2
    assert_digits_of_many_kinds(pictures("sample"), real)


@pytest.mark.slow
def test_the_gan_draws_digits_that_differ(cli):
    cli("experiment=gan", "sgd.max_steps=1500", "run_dir=out")
    assert_digits_of_many_kinds(pictures("drawn"), pictures("real"))


@pytest.mark.slow
def test_contrastive_learning_beats_the_untrained_encoder(cli):
    before = ("+before={action: test, model_path: null}", "command=[before,train,test]")
    cli("experiment=contrastive", "sgd.max_epochs=8", *before, *NO_VALIDATION, "run_dir=out")
    trained, untrained = (results()[command]["metrics"] for command in ("test", "before"))
    assert trained["matching"] < untrained["matching"] - 1
    assert trained["err"] < 0.12  # chance is 0.9
