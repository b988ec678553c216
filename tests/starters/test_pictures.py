import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from expctl.config.yaml_files import read_yaml
from tests.starters.samples import sound_start


def pictures(folder, count=20, size=(10, 8)):
    """Noise, which is redder in `red` and bluer in `train`."""
    random = np.random.default_rng(0)
    for name, tint in (("red", [120, 0, 0]), ("train", [0, 0, 120])):
        Path(folder, name).mkdir(parents=True)
        for n in range(count):
            pixels = random.integers(0, 130, (*size, 3)) + tint
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"{n}.png"))
    return folder


def test_pictures_to_onnx(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    Path(pictures("my photos"), "red", "broken.jpg").write_text("<html>")
    assert "one of 2 classes from 40 pictures" in cli("init", "my photos/").out
    cli("my photos.yaml", "run_dir=out", "sgd.max_epochs=15")
    written = list(csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines()))
    assert written and all(row["key"].startswith(row["prediction"]) for row in written)
    image = [np.asarray(Image.open(f"my photos/{name}/0.png"), "f4") for name in ("red", "train")]
    (shares,) = onnxruntime.InferenceSession("out/export.onnx").run(None, {"image": image})
    assert shares.argmax(axis=1).tolist() == [0, 1]


def test_subfolders_that_are_data_sets_are_not_classes(cli):
    pictures("all/Train", 6, (300, 400))
    pictures("all/val", 1)
    Path(pictures("other", 1), "red").rename("all/test")
    assert "all/test is left out" in cli("init", "all").out
    reader = read_yaml("all.yaml")["reader"]
    assert reader["files"] == {
        "train": "${config_dir}/all/Train",
        "validation": "${config_dir}/all/val",
    }
    assert (reader["holdout"], reader["streams"]["image"]["shape"]) == ({"test": 0.15}, [48, 64, 3])
    cli("check", "all.yaml")
    assert "a subfolder for each class" in cli("init", "all/test", status=2).err


def test_data_sets_under_other_names_and_in_wrappers(cli):
    pictures("all/archive/training_set/training_set", 6)
    pictures("all/archive/test_set", 1)
    out, reader = sound_start(cli, "all")
    assert "The classes are red, train." in out
    assert reader["files"] == {
        "train": "${config_dir}/all/archive/training_set/training_set",
        "test": "${config_dir}/all/archive/test_set",
    }


def test_folders_that_could_be_either(cli):
    for day in ("monday", "friday"):
        Path(pictures(f"all/{day}", 3), "train").rename(f"all/{day}/blue")
    assert "--label 1 or --label 2" in cli("init", "all", status=2).err
    assert "The classes are blue, red." in sound_start(cli, "all", "--label", "2")[0]


def test_pictures_of_twelve_bits(cli):
    for n in range(12):
        Path(f"scans/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), 300 * n, np.uint16)).save(f"scans/{n % 2}/{n}.png")
    assert sound_start(cli, "scans")[1]["streams"]["image"]["pixel_range"] == [0, 4095]
