"""Files that are far larger than they look. The limits are lowered, to keep the files small."""

import gzip

import numpy as np
import pytest

from expctl.core.errors import MalformedData
from expctl.data import opening
from tests.data.helpers import opened, write


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(opening, "LONGEST_LINE", 1 << 19)
    monkeypatch.setattr(opening, "FREELY_UNPACKED", 1 << 22)


@pytest.mark.parametrize(
    ("kind", "start"), [("csv", "x\n1\n"), ("ctf", "|x 1\n|x 2\n"), ("text", "a\nb\n")]
)
def test_an_endless_line_is_refused_by_its_number(kind, start):
    path = write("d.gz", gzip.compress(start.encode() + b"1" * (1 << 21)))
    with pytest.raises(MalformedData, match=r"d\.gz, line 3: a line may be at most"):
        opened(path, {"x": {}}, format=kind)


@pytest.mark.parametrize("noise", [0, 12_000])
def test_a_gzipped_file_may_not_expand_without_bound(noise):
    content = np.random.default_rng(0).bytes(noise) + bytes(1 << 25)
    with (
        pytest.raises(MalformedData, match=r"d\.gz unpacks to over 4 MiB and 500 times"),
        opening.open_bytes(write("d.gz", gzip.compress(content))) as file,
    ):
        file.read()


def test_real_data_may_be_as_large_as_it_likes():
    content = np.random.default_rng(0).bytes(64).hex().encode() * (1 << 16)
    with opening.open_bytes(write("d.gz", gzip.compress(content, 1))) as file:
        assert file.read() == content


def test_an_array_in_an_archive_may_not_either():
    np.savez_compressed("d.npz", x=np.zeros(1 << 20))
    with pytest.raises(MalformedData, match=r"x\.npy in d\.npz unpacks to over"):
        opened("d.npz", {"x": {}})
