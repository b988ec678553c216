"""The cache is private, and notices damage."""

from pathlib import Path

import pytest

from expctl.data.parsing import cache


@pytest.fixture
def check(cli, monkeypatch):
    monkeypatch.setattr(cache, "SMALL", 0)
    monkeypatch.setattr(cache, "CLOCK_TICK", -1)
    cache.clear()
    Path("a.csv").write_text("kind\nflat\nhouse\nflat\n")
    Path("x.yaml").write_text(
        "command: create_label_map\nrun_dir: out\n"
        "reader: {files: {train: a.csv}, streams: {y: {columns: [kind], categorical: true}}}\n"
    )
    return lambda: cli("x.yaml").err


def test_only_its_owner_can_read_the_cache(check):
    earlier = cache.folder().with_name("data-v1")
    for folder in (earlier, cache.folder()):
        folder.mkdir()
        folder.chmod(0o755)
    check()
    paths = list(cache.folder().parent.rglob("*"))
    assert any(path.suffix == ".bin" for path in paths)
    assert any(path.parent.name == "hashes" for path in paths)
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_damage_that_keeps_the_size_is_noticed(check, monkeypatch):
    monkeypatch.setattr(cache, "CLOCK_TICK", 2)
    check()
    (entry,) = {path.parent for path in cache.folder().glob("*/index.json")}
    for path in [*entry.glob("*.bin"), entry / "index.json"]:
        whole = path.read_bytes()
        flipped = bytes([whole[0] ^ 1]) + whole[1:]
        path.write_bytes(whole.replace(b"flat", b"flab") if path.suffix == ".json" else flipped)
        assert "is damaged" in check()
        assert path.read_bytes() == whole
        assert Path("out/create_label_map.txt").read_text() == "flat\nhouse\n"
