"""No output replaces an input, another output, or a user's own file in the run's folder."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXPERIMENT = """\
command: write
model_path: null
run_dir: out
reader:
  files: {train: houses.csv, test: new.csv}
  streams:
    x: {columns: [a]}
    y: {columns: [kind], categorical: true, label_mapping_file: kinds.txt}
network:
  nodes:
    W: parameter([1, 2], file='W.txt')
    z: x @ W
    ce: cross_entropy_with_softmax(y, z)
  criterion: ce
  outputs: [z]
sgd: {max_epochs: 1, learning_rate: 0.1}
other:
  action: train
  init_from: base.safetensors
  reader: {files: {train: other.z, validation: log_write.log}}
  network: {vars: {table: table.txt}}
listed: {action: test, reader: {files: {test: pictures.map}}}
folder: {action: test, reader: {files: {test: pictures}}}
"""


@pytest.fixture
def lab():
    Path("x.yaml").write_text(EXPERIMENT)
    for name in ("houses.csv", "new.csv", "other.z", "log_write.log"):
        Path(name).write_text("a,kind\n1,flat\n2,house\n")
    Path("kinds.txt").write_text("flat\nhouse\n")
    for name in ("W.txt", "table.txt", "base.safetensors"):
        Path(name).write_text("1 2\n")
    Path("pictures/cat").mkdir(parents=True)
    for name in ("listed.png", "pictures/cat/1.png", "outside.png"):
        Image.new("L", (2, 2)).save(name)
    Path("pictures/cat/2.png").symlink_to(Path("outside.png").absolute())
    Path("pictures.map").write_text("listed.png\t0\n")
    Path("soft").symlink_to("houses.csv")
    Path("hard").hardlink_to("houses.csv")
    Path("here").symlink_to(".")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


INPUTS = ["houses.csv", "kinds.txt", "W.txt", "table.txt", "base.safetensors", "x.yaml", "other.z"]
INPUTS += ["listed.png", "pictures/cat/1.png", "outside.png", "soft", "hard", "here/houses.csv"]


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"done_file={path}" for path in INPUTS),
        "write.output_path=houses write.writer=csv",
        "write.output_path=other",
        "stderr=log",
        "command=dump_nodes dump_nodes.output_path=houses.csv",
        "command=train model_path=new.csv make_mode=false",
        "command=train model_path=base.safetensors make_mode=false",
        "command=edit edit.steps=[{freeze:W}] edit.output_model_path=houses.csv",
        "command=create_label_map create_label_map.output_path=houses.csv",
        "command=[write,test] write.output_path=new write.writer=csv",
        "done_file=out/results.json",
        "command=train model_path=m.safetensors done_file=m.safetensors",
        "command=train model_path=m.safetensors done_file=m.epoch1.safetensors",
    ],
)
def test_an_output_over_an_input_or_another_output_is_refused(cli, lab, arguments):
    before = contents()
    assert "would overwrite" in cli("x.yaml", *arguments.split(), status=2).err
    assert contents() == before


@pytest.mark.parametrize("name", ["m.epoch2.csv", "m.csv.checkpoints/epochs.jsonl"])
def test_the_files_beside_a_model_replace_no_input(cli, lab, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("a,kind\n")
    keys = ["command=train", "model_path=m.csv", "make_mode=false", f"reader.files.extra={name}"]
    assert f"would overwrite {name}" in cli("check", "x.yaml", *keys, status=2).err


@pytest.mark.parametrize(
    "name",
    ["results.json", "provenance.json", "config.yaml", "report.html", "logs/rank0.log", "write.z"],
)
def test_a_users_own_file_in_the_run_folder_is_kept(cli, lab, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text('{"mine": 1}')
    before = contents()
    assert name in cli("x.yaml", status=2).err
    assert contents() == before


def test_a_run_replaces_its_own_outputs_even_those_that_a_later_command_reads(cli, lab):
    keys = ["x.yaml", "command=[write,again]", "write.writer=npz", "write.output_path=made"]
    Path("x.yaml").write_text(
        EXPERIMENT
        + "again:\n  action: write\n  network: {nodes: {twice: 2 * z, z: null, W: null, ce: null},"
        + " criterion: null, outputs: [twice]}\n"
        + "  reader: {files: {test: made.npz, train: null}, streams: {x: null, y: null, z: {}}}\n"
    )
    for _ in range(2):
        cli(*keys)
        assert np.loadtxt("out/again.twice").tolist() == [[2, 4], [4, 8]]
    np.savez("made.npz", z=np.zeros((1, 2)))
    assert "would overwrite made.npz" in cli(*keys, status=2).err


def test_report_and_import_replace_only_their_own_kind(cli, lab):
    cli("x.yaml")
    Path("report.html").write_text("mine")
    before = contents()
    for name in ("houses.csv", "x.yaml", "out/results.json"):
        assert "would overwrite" in cli("report", "out", "-o", name, status=2).err
    assert "would overwrite" in cli("report", "out", "out", status=2).err
    assert "would overwrite" in cli("import", "W.txt", "-o", "houses.csv", status=2).err
    assert contents() == before
    for _ in range(2):
        cli("report", "out", "-o", "page")
