"""`write` with the png writer, and its pictures in the report."""

import re
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.actions.tools import experiment

PIXELS = np.random.default_rng(0).permutation(256)[:120].reshape(5, 2, 4, 3)
PICTURES = """
    command: write
    model_path: null
    reader:
      files: {test: data.npz}
      streams: {x: {shape: [2, 4, 3]}}
    network:
      nodes:
        y: x / 127.5 - 1
        grey: y[..., :1]
        flat: flatten(y)
      outputs: [y]
    write: {writer: png, minibatch_size: 2, format: {pixel_range: [-1, 1]}}
"""


@pytest.fixture
def file():
    np.savez("data.npz", x=PIXELS, keys=["../up.jpg", "a/cat.jpg", "b/cat.jpg", "x:y", "z"])
    return experiment(PICTURES)


def read(folder):
    return {f.name: np.asarray(Image.open(BytesIO(f.read_bytes()))) for f in listed(folder)}


def listed(folder):
    return sorted(Path(folder).iterdir())


def test_pixels_come_back_and_the_report_holds_them(cli, file):
    cli(file, "write.output_nodes=[y,grey]")
    assert list(read("out/write.y")) == [f"00000{n}.png" for n in range(1, 6)]
    assert np.array_equal(list(read("out/write.y").values()), PIXELS)
    assert np.array_equal(list(read("out/write.grey").values()), PIXELS[..., 0])
    shown = re.findall(r'src="data:image/png;base64,([^"]+)"', Path("out/report.html").read_text())
    assert len(shown) == 10
    assert np.array_equal(Image.open(BytesIO(b64decode(shown[4]))), PIXELS[4])


def test_a_category_is_each_pixels_class_and_keys_name_the_files(cli, file):
    cli(file, "write.format={type: category, pixel_range: null}", "write.sequence_keys=true")
    found = read("out/write.y")
    assert [name[7:-4] for name in found] == ["up", "cat", "cat", "x_y", "z"]
    assert np.array_equal(list(found.values()), PIXELS.argmax(axis=-1))


def test_each_step_is_a_picture_and_so_is_a_parameter(cli, file):
    np.savez("data.npz", x=PIXELS, lengths=[2, 3])
    weights = "network.nodes.grey=parameter([1, 2], value=[[-1, 1]])"
    cli(file, "reader.streams.x.sequence=true", weights, "write.output_nodes=[y,grey]")
    found = read("out/write.y")
    assert [name[5:-4] for name in found] == ["1-0000", "1-0001", "2-0000", "2-0001", "2-0002"]
    assert np.array_equal(list(found.values()), PIXELS)
    assert [picture.tolist() for picture in read("out/write.grey").values()] == [[[0, 255]]]


def test_held_out_pictures_bear_their_rows(cli, file):
    Path("data.csv").write_text("a,b\n" + "".join(f"{n},{n}\n" for n in range(1, 21)))
    reader = "reader={files: {train: data.csv, test: null}, holdout: {test: 0.25}}"
    nodes = "write={output_nodes: x, format: {pixel_range: [0, 255]}}"
    cli(file, reader, "reader.streams.x={columns: rest, shape: [1, 2]}", nodes)
    found = read("out/write.x")
    assert len(found) == 5
    assert all(picture.tolist() == [[int(name[:6])] * 2] for name, picture in found.items())


def test_held_out_pictures_bear_their_numbers_in_the_file(cli, file):
    reader = "reader={files: {train: data.npz, test: null}, holdout: {test: 0.4}}"
    cli(file, reader, "reader.split.time=true")
    assert list(read("out/write.y")) == ["000004.png", "000005.png"]


def test_values_beyond_the_range_are_clipped_with_a_warning(cli, file):
    assert "outside format.pixel_range" in " ".join(cli(file, "write.output_nodes=x").text.split())
    assert np.array_equal(list(read("out/write.x").values()), np.where(PIXELS, 255, 128))


def test_a_folder_is_replaced_whole_or_not_at_all(cli, file):
    cli(file)
    cli(file, "write.epoch_size=2")
    assert len(listed("out/write.y")) == 2
    assert "NaN" in cli(file, "network.nodes.y=sqrt(x - 300)", status=1).err
    assert np.array_equal(list(read("out/write.y").values()), PIXELS[:2])
    assert not list(Path("out").glob(".write*"))
    Path("out/write.y/mine.png").touch()
    assert "mine.png" in cli(file, status=2).err
    assert len(listed("out/write.y")) == 3


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("output_nodes: flat", "flat is [24], but a picture is"),
        ("output_nodes: grey, format: {type: category}", "with 2 to 256 classes"),
        ("format: {pixel_range: null}", "give the values of black and white"),
        ("format: {pixel_range: [1, 1]}", "must differ"),
        ("format: {type: category}", "does nothing for categories"),
        ("writer: text", "does nothing for the text writer"),
        ("output_path: '-'", "cannot go to standard output"),
    ],
)
def test_refusals(cli, file, keys, words):
    assert words in " ".join(cli(file, f"write={{{keys}}}", status=2).err.split())
