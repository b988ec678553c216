"""What is not a convertible model gets a message, and leaves no file."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.core.errors import ExpctlError
from expctl.graph.model import load_model
from expctl.importers.cntk.model import import_model
from tests.importers.cntk.model.recorded import saved


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved("top"), r"cannot be converted: .* TopK \(node TopK\d+\)"),
        (saved("attention"), "UnpackSequence .* AttentionModel"),
        (saved("mlp")[:-100], "x.model is damaged, or is not a CNTK v2 model"),
        (b"", "damaged, or is not a CNTK v2 model"),
        (b"command = train:test\n", "damaged, or is not a CNTK v2 model"),
        ("BCN\0BVersion\0".encode("utf-16-le"), "v1 format.*load_model"),
        (saved("trainer_state"), r"the file without \.ckp"),
        (b"ktnc\x10\0\0\0", "over 2 GB"),
    ],
    ids=["op", "attention", "cut", "empty", "text", "v1", "state", "oversized"],
)
def test_refused(content, message):
    Path("x.model").write_bytes(content)
    with pytest.raises(ExpctlError, match=message):
        import_model("x.model", "x.safetensors")
    assert not Path("x.safetensors").exists()


def test_a_missing_file_is_named():
    with pytest.raises(ExpctlError, match=r"cannot read none\.model"):
        import_model("none.model", "x.safetensors")


@given(st.sampled_from(["inception", "by_hand", "slices"]), st.randoms(use_true_random=False))
def test_a_changed_byte_gives_a_model_or_a_message(name, random):
    content = bytearray(saved(name))
    content[random.randrange(len(content))] = random.randrange(256)
    Path("x.model").write_bytes(content)
    Path("x.safetensors").unlink(missing_ok=True)
    with suppress(ExpctlError):
        import_model("x.model", "x.safetensors")
    if Path("x.safetensors").exists():
        assert load_model("x.safetensors").graph.outputs
