import hashlib
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from expctl.runner import run_plan
from expctl.runs.records.inputs import path_hash
from expctl.runs.records.provenance import without_variables
from tests.data.samples import htk_bytes
from tests.runs.support import Does, plan_of, read_json

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(*arguments):
    command = ["git", "-c", "user.name=x", "-c", "user.email=x@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def committed(**files):
    git("init")
    for name, text in files.items():
        Path(name).write_text(text)
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "first")


def test_files_are_recorded_with_their_sha256():
    Path("in.txt").write_bytes(b"abc")
    writes = Does(work=lambda job: {"size": Path("out/made").write_bytes(b"de")})
    run_plan(plan_of({"a": writes}, reads={"k": "in.txt"}, writes={"w": "out/made"}, seed=5))
    facts = read_json("out/provenance.json")
    abc, de = (hashlib.sha256(content).hexdigest() for content in (b"abc", b"de"))
    assert facts["inputs"] == {"k": {"path": "in.txt", "sha256": abc}}
    assert facts["outputs"] == {"w": {"path": "${run_dir}/made", "sha256": de}}
    assert (facts["seed"], facts["ranks"]) == (5, 1) and "numpy" in facts["versions"]


@pytest.mark.parametrize(
    ("listing", "listed", "write"),
    [
        ("a.map", "a.png", lambda n: Image.new("L", (2, 2), n).save("a.png")),
        ("a.scp", "a.fea", lambda n: Path("a.fea").write_bytes(htk_bytes(np.full((2, 2), n)))),
    ],
)
def test_rerun_names_a_change_in_a_listed_file(cli, listing, listed, write):
    write(1)
    Path(listing).write_text(f"{listed}\n")
    Path("x.yaml").write_text(
        "command: test\nmodel_path: null\nrun_dir: out\n"
        f"reader: {{files: {{test: {listing}}}, streams: {{x: {{}}}}}}\n"
        "network: {nodes: {total: reduce_sum(x)}, criterion: total}\n"
    )
    cli("x.yaml")
    assert "Nothing changed" in cli("rerun", "out", "run_dir=same").out
    write(200)
    said = cli("rerun", "out", "run_dir=other", status=4).out
    assert "content of the files listed in reader.files.test: " in said
    assert "content of reader.files.test" not in said


def test_a_listed_file_that_changes_during_the_run_is_named(capfd):
    Path("list").write_text("one")
    Path("one").write_text("1")
    changes = Does(work=lambda job: {"size": Path("one").write_text("2")})
    plan = plan_of({"a": changes}, reads={"k": "list"})
    run_plan(replace(plan, listings={"list": lambda: ["list", "one"]}))
    assert "a file listed in list changed during the run" in capfd.readouterr().err
    assert read_json("out/provenance.json")["changed_inputs"] == ["k"]


def test_a_folders_hash_follows_names_and_contents_but_not_its_place():
    Path("a/cat").mkdir(parents=True)
    Path("a/cat/1").write_text("x")
    shutil.copytree("a", "b")
    assert path_hash("a") == path_hash("b")
    Path("b/cat").rename("b/dog")
    assert path_hash("a") != path_hash("b")
    before = path_hash("a")
    Path("a/cat/1").write_text("y")
    assert path_hash("a") != before


@needs_git
def test_the_commit_and_the_changed_files_are_recorded_without_their_content(monkeypatch):
    committed(**{"my notes.txt": "old\n", "gone": "private-row\n", "touched": "same\n"})
    Path("my notes.txt").write_text("postgres://me:hunter2@db\n")
    Path("gone").unlink()
    os.utime("touched", (1, 1))
    Path("read-from-env").write_text("")
    monkeypatch.setenv("DATA", "read-from-env")
    config = {"file": "${oc.env:DATA}"}
    run_plan(plan_of({"a": Does()}, config=config, reads={"file": "read-from-env"}))
    facts = read_json("out/provenance.json")
    notes = hashlib.sha256(b"postgres://me:hunter2@db\n").hexdigest()
    changed = {"gone": None, "my notes.txt": notes}
    assert facts["git"] == {"commit": git("rev-parse", "HEAD"), "changed": changed}
    assert facts["inputs"]["file"]["path"] == "${oc.env:DATA}"
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    for secret in (b"hunter2", b"private-row", b"read-from-env"):
        assert secret not in stored


def test_a_variables_path_is_hidden_also_with_its_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("DATA", "~/secret")
    assert without_variables("/home/me/secret/a", "${oc.env:DATA}/a") == "${oc.env:DATA}/a"


@needs_git
def test_a_repositorys_own_programs_are_not_run():
    committed(**{"notes.txt": "old\n", ".gitattributes": "*.txt filter=f diff=d\n"})
    for key in ("filter.f.clean", "diff.d.textconv", "diff.external", "core.fsmonitor"):
        git("config", key, "touch ran; cat")
    Path("notes.txt").write_text("new\n")
    run_plan(plan_of({"a": Does()}))
    assert "notes.txt" in read_json("out/provenance.json")["git"]["changed"]
    assert not Path("ran").exists()
