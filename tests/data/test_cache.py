import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.formats.ctf.format import Ctf
from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.parsing import cache, contents
from tests.data.helpers import opened, read, source, values, write

STREAMS = {"x": {"shape": 2, "sequence": True}, "k": {"shape": 3, "sparse": True}}
TEXT = "4 |x 1 2 |k 2:1\n4 |x 3 4\n9 |x 5 6 |k\n"
EXPECTED = {"x": [[[1, 2], [3, 4]], [[5, 6]]], "k": [[0, 0, 1], [0, 0, 0]]}


@pytest.fixture(autouse=True)
def parses(monkeypatch):
    """Sends even tiny files to disk, and lists the files that were parsed."""
    cache.clear()
    monkeypatch.setattr(cache, "SMALL", 0)
    parsed = []
    for kind in (Ctf, Csv):

        def blocks(self, advance, original=kind.blocks):
            parsed.append(self.path)
            return original(self, advance)

        monkeypatch.setattr(kind, "blocks", blocks)
    return parsed


def test_the_same_content_is_parsed_once_and_mapped(parses):
    assert read(write("a.ctf", TEXT), STREAMS) == EXPECTED
    again = opened(write("elsewhere.ctf", TEXT), STREAMS)
    assert (values(again), again.keys(np.arange(2))) == (EXPECTED, ["4", "9"])
    assert isinstance(again.columns["x"].rows.base, np.memmap)
    assert parses == ["a.ctf"]


@pytest.mark.parametrize("small", [0, 1 << 20])
def test_learning_and_opening_share_one_parse(parses, monkeypatch, small):
    monkeypatch.setattr(cache, "SMALL", small)
    streams = {"x": {"columns": "rest"}, "k": {"categorical": True}}
    write("a.csv", "n,colour,k\n1,red,a\n,blue,b\n3,red,a\n")
    for data_set in ("train", "test"):
        opened("a.csv", streams, data_set, holdout={"test": 0.3})
    assert parses == ["a.csv"]


def test_new_content_of_the_same_size_and_date_is_parsed_again(monkeypatch):
    monkeypatch.setattr(cache, "CLOCK_TICK", -1)
    read(write("a.ctf", TEXT), STREAMS)
    before = Path("a.ctf").stat()
    os.utime(write("b.ctf", TEXT.replace("5 6", "7 8")), ns=(0, before.st_mtime_ns))
    Path("b.ctf").replace("a.ctf")
    assert read("a.ctf", STREAMS)["x"][1] == [[7, 8]]


def test_an_unchanged_file_is_not_hashed_again(monkeypatch):
    monkeypatch.setattr(cache, "CLOCK_TICK", -1)
    first = opened(write("a.ctf", TEXT), STREAMS)
    monkeypatch.setattr(contents, "digest", pytest.fail)
    assert opened("a.ctf", STREAMS).fingerprint == first.fingerprint


def test_a_cached_read_warns_and_counts_errors_as_the_first_did(parses, caplog):
    write("a.ctf", TEXT + "10 |x 1 two |k\n11 |x 1 |k\n")
    for _ in range(2):
        caplog.clear()
        assert len(opened("a.ctf", STREAMS, max_errors=1)) == 3
        assert [message[:13] for message in caplog.messages] == ["a.ctf, line 4", "a.ctf, line 5"]
    with pytest.raises(MalformedData, match="line 4"):
        opened("a.ctf", STREAMS)
    assert len(parses) == 1


@pytest.mark.parametrize("file", ["0.bin", "3.bin", "index.json"])
def test_a_truncated_entry_is_rebuilt(caplog, file):
    read(write("a.ctf", TEXT), STREAMS)
    os.truncate(next(cache.folder().glob(f"*/{file}")), 5)
    assert read("a.ctf", STREAMS) == EXPECTED
    assert "the cache of a.ctf is damaged" in caplog.text


def test_an_unwritable_cache_is_no_failure(monkeypatch, caplog, parses):
    monkeypatch.setenv("EXPCTL_CACHE", write("a-file", ""))
    assert read(write("a.ctf", TEXT), STREAMS) == read("a.ctf", STREAMS) == EXPECTED
    assert "cannot write the cache" in caplog.text
    assert len(parses) == 1


def test_a_full_disk_leaves_nothing_behind(monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache._Files, "append", full)
    assert read(write("a.ctf", TEXT), STREAMS) == EXPECTED
    assert "No space left" in caplog.text
    assert cache.entries() == []


def test_concurrent_readers_share_one_parse(parses):
    write("a.ctf", TEXT)
    together = threading.Barrier(4)

    def reader(_):
        together.wait()
        return read("a.ctf", STREAMS)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reader, range(4))) == [EXPECTED] * 4
    assert len(parses) == 1


def test_a_file_that_changes_while_it_is_parsed_is_refused_and_not_kept(monkeypatch):
    def blocks(self, advance, original=Ctf.blocks):
        yield from original(self, advance)
        write("a.ctf", TEXT * 2)

    monkeypatch.setattr(Ctf, "blocks", blocks)
    with pytest.raises(ExpctlError, match="changed while it was being read"):
        opened(write("a.ctf", TEXT), STREAMS)
    assert cache.entries() == []


def test_open_data_outlives_a_change_of_its_file_and_says_so_once(caplog):
    data = opened(write("a.ctf", TEXT), STREAMS)
    write("a.ctf", "")
    cache.clear()
    assert values(data) == values(data) == EXPECTED
    assert caplog.text.count("a.ctf changed during the run") == 1


def test_a_file_that_changes_between_learning_and_opening_is_refused():
    reader = source(write("a.csv", "k\na\nb\n"), {"k": {"categorical": True}})
    streams = reader.describe("train", ["k"])
    write("a.csv", "k\nb\nb\nb\n")
    with pytest.raises(ExpctlError, match="changed during the run"):
        reader.open("train", streams)


def test_the_command_shows_and_clears_only_what_is_the_caches(cli):
    names = ("notes.txt", "data-v2-mine/notes.txt", "data-v3/a.csv", "data-v4/surveys/a.csv")
    foreign = [cache.folder().parent / name for name in names]
    for path in foreign:
        write(path, "mine")
    (shared := foreign[2].parent).chmod(0o755)
    read(write("a.ctf", TEXT), STREAMS)
    assert shared.stat().st_mode & 0o777 == 0o755
    assert str(Path("a.ctf").absolute()) in cli("cache").out
    assert "Removed 1 parsed file" in cli("cache", "clear").out
    assert "0 parsed files" in cli("cache").out
    assert all(path.exists() for path in foreign)
