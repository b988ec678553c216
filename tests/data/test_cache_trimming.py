import gc
import os
import time
from pathlib import Path

import numpy as np
import pytest

from expctl.core.files import digest
from expctl.data.parsing import cache
from expctl.data.parsing.parsed import Notes

SIZE = 100_000


def fetched(name, value=None):
    """The array of a file that holds one number, and parses to so many copies of it."""
    if value is not None:
        Path(name).write_text(str(value))

    def parse(sink):
        sink.append("x", np.full(SIZE, int(Path(name).read_text()), np.uint8))
        return Notes(SIZE)

    return cache.fetch(digest(name), name, cache.SMALL, parse).arrays["x"]


def held():
    gc.collect()
    return sorted(Path(entry.source).name for entry in cache.entries())


def last_used(name, days):
    (entry,) = (entry for entry in cache.entries() if Path(entry.source).name == name)
    os.utime(entry.path / "index.json", (time.time() - days * 86400,) * 2)


def test_an_edited_files_old_entry_goes_unless_a_copy_matches_it():
    fetched("a", 1), fetched("b", 2), fetched("copy", 2)
    fetched("a", 11)
    fetched("b", 22)
    assert held() == ["a", "b", "b"]


def test_a_missing_files_entry_stays_a_week():
    fetched("a", 1), fetched("b", 2)
    for name, days in (("a", 8), ("b", 6)):
        Path(name).unlink()
        last_used(name, days)
    fetched("c", 3)
    assert held() == ["b", "c"]


def test_the_least_recently_used_goes_beyond_the_limit(monkeypatch):
    monkeypatch.setenv("EXPCTL_CACHE_LIMIT", "250 kB")
    fetched("a", 1), fetched("b", 2)
    last_used("a", 2), last_used("b", 1)
    fetched("a")
    fetched("c", 3)
    assert held() == ["a", "c"]


def test_what_a_reader_has_mapped_stays(monkeypatch, cli):
    monkeypatch.setenv("EXPCTL_CACHE_LIMIT", "0")
    part = fetched("a", 1)[5:10]
    Path("a").unlink()
    assert fetched("b", 2).sum() == 2 * SIZE
    cli("clean", "--cache", "-y")
    assert held() == ["a", "b"]
    del part
    fetched("c", 3)
    assert held() == ["c"]


def test_clean_frees_the_old_entries(cli):
    for value, name in enumerate(("gone", "unused", "fresh")):
        fetched(name, value)
    Path("gone").unlink()
    last_used("unused", 31)
    (own := cache.folder() / "mine").mkdir()
    assert "its file is gone" in cli("clean", "-y").out
    assert held() == ["fresh"]
    assert own.exists()


@pytest.mark.parametrize(
    ("text", "shown"), [("1.5gb", "1.5 GB"), ("2GiB", "2.1 GB"), ("lots", "not a size")]
)
def test_the_limit_is_a_size(cli, monkeypatch, text, shown):
    monkeypatch.setenv("EXPCTL_CACHE_LIMIT", text)
    assert shown in cli("cache", status=None).text
