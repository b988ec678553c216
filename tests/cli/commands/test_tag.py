import json
from pathlib import Path

import pytest

from tests.runs.support import stored_run


def listed(cli, *conditions):
    rows = json.loads(cli("runs", "lab", *conditions, "--format", "json").out)
    return sorted(Path(row["run"]).name for row in rows)


def test_runs_filters_by_tags_and_notes(cli):
    for name in "abc":
        stored_run(f"lab/{name}")
    cli("tag", "lab/a", "paper,Größe", "v2", "--note", "Wider net,\nas in table 3")
    cli("tag", "lab/b", "paperclip")
    assert listed(cli, "tag=paper") == listed(cli, "tag=größe") == ["a"]
    assert listed(cli, "tag=paper*") == listed(cli, "tag=v2,paperclip") == ["a", "b"]
    assert listed(cli, "tag!=paper") == ["b", "c"]
    assert listed(cli, "tag!=*") == ["c"]
    assert listed(cli, "note=*table 3*") == ["a"]
    assert "paper,Größe,v2" in cli("runs", "lab").out
    assert (
        len(cli("runs", "lab").out.splitlines())
        == len(cli("runs", "lab", "--limit=1").out.splitlines()) + 2
    )
    assert cli("tag", "lab/a", "--remove", "paper", "--note=").out == (
        "tags: Größe, v2\nnote: (none)\n"
    )


def test_notes_change_nothing_of_a_run(cli, tiny):
    cli(tiny(), "run_dir=lab/a", "--tag", "first", "--note", "one")
    cli("tiny.yaml", "run_dir=lab/b")
    cli("tiny.yaml", "run_dir=lab/c", "seed=2", "--tag", "other")
    for name in ("model.safetensors", "config.yaml"):
        a, b = (Path("lab", run, name).read_bytes().replace(b"lab/b", b"lab/a") for run in "ab")
        assert a == b
    (group,) = json.loads(cli("runs", "lab", "--group", "--format=json").out)
    assert group["n"] == 2
    cli("resume", "lab/a", "sgd.max_epochs=3", "--tag", "longer")
    assert cli("tag", "lab/a").out == "tags: first, longer\nnote: one\n"


def test_the_report_shows_them_as_text(cli):
    cli("tag", stored_run("a"), "paper", "--note", "<script>x</script> & more")
    page = Path("a/report.html").read_text()
    assert "paper" in page and "&lt;script&gt;x&lt;/script&gt; &amp; more" in page


def test_a_refused_run_leaves_no_notes(cli, tiny):
    cli(tiny(), "run_dir=a", "--tag", "first")
    cli("resume", "a", "sgd.max_epochs=1", "--tag", "second", status=2)
    cli("tiny.yaml", "run_dir=a", "sgd.learning_rate=0.1", "--note", "second", status=2)
    assert cli("tag", "a").out == "tags: first\nnote: (none)\n"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["lab/a", "two words"], "--note takes any text"),
        (["lab/a", "lab/b"], "is a folder, not a tag"),
        (["lab/a", "--remove", "x"], "has no tag x"),
        (["lab", "x"], "is not a run's folder"),
    ],
)
def test_slips_are_refused(cli, words, says):
    stored_run("lab/a"), stored_run("lab/b")
    assert says in cli("tag", *words, status=2).err
    assert not list(Path().rglob("run_notes.json"))


def test_a_file_of_the_users_is_not_replaced(cli):
    (path := stored_run("a") / "run_notes.json").write_text("mine")
    assert "run_notes.json" in cli("tag", "a", "x", status=1).err
    assert path.read_text() == "mine"
