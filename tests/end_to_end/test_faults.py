"""Faults of the machine in a real training: each is named, and loses nothing that was saved."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.training.running import model_bytes, regression


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "name", ["model.checkpoints/3.safetensors", "model.epoch3.safetensors", "model.safetensors"]
)
def test_a_disk_that_fills_is_named_and_the_run_resumes(cli, name):
    config = regression(sgd={"max_epochs": 3})
    cli(config, "run_dir=whole")
    cli(config, "sgd.max_epochs=1")
    saved, target = model_bytes(), Path("out", name)
    target.with_name(f".{target.name}.{os.getpid()}.tmp").symlink_to("/dev/full")
    assert f"cannot write {target}: No space left on device" in cli(config, status=1).err
    assert Path("out/model.epoch1.safetensors").read_bytes() == saved
    assert not list(Path("out").rglob("*.tmp"))
    assert "Finished Epoch[ 2 " not in cli("resume", "out").err
    assert model_bytes() == model_bytes("whole")


def test_a_closed_pipe_ends_a_listing_without_a_word():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "expctl", "--version"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
