"""Runs and sweeps in a real MLflow server, which is asked through its REST API."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from expctl.launch import launch
from expctl.runs.tracking import live
from expctl.sweeps.workers.task import run_trial
from tests.runs.support import plan_of, stored_run, training
from tests.sweeps.conftest import Here

pytestmark = pytest.mark.slow

SERVER = """
from mlflow.server import app
from werkzeug.serving import make_server
server = make_server("127.0.0.1", 0, app, threaded=True)
print(server.port, flush=True)
server.serve_forever()
"""


class Mlflow:
    def __init__(self, uri, experiment):
        self.uri, self.experiment = uri, experiment

    def ask(self, path, body=None):
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.uri}/api/2.0/mlflow/{path}", content, {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def runs(self):
        found = self.ask(f"experiments/get-by-name?experiment_name={self.experiment}")
        ids = [found["experiment"]["experiment_id"]]
        runs = self.ask("runs/search", {"experiment_ids": ids}).get("runs", [])
        return [
            run["info"]
            | {
                part: {each["key"]: each.get("value") for each in run["data"].get(part, ())}
                for part in ("params", "tags", "metrics")
            }
            for run in runs
        ]

    def curve(self, run, key):
        found = self.ask(f"metrics/get-history?run_id={run['run_id']}&metric_key={key}")
        return sorted((each["step"], each["value"]) for each in found["metrics"])


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    environment = os.environ | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{folder}/mlflow.db",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": str(folder / "artifacts"),
    }
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-c", SERVER],
            env=environment,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as server,
    ):
        try:
            port = server.stdout.readline()
            assert port, (folder / "log").read_text()
            address = f"http://127.0.0.1:{int(port)}"
            Mlflow(address, "Default").runs()  # The first request makes the database.
            yield address
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """No test depends on how busy the machine is."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(live, "LONGEST_SILENCE", 300)
    monkeypatch.setattr(live, "LONGEST_WAIT", 300)


@pytest.fixture
def server(uri, request, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return Mlflow(uri, request.node.name)


def test_a_run_is_there_once_however_often_it_is_sent(cli, tiny, server, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-word")
    more = "name: t-${oc.env:TOKEN}\nvars: {key: '${oc.env:TOKEN}'}\n"
    cli(tiny(more), "run_dir=a", "sgd.log_every=2", "--tag=paper")
    assert "Sent 1 run." in cli("mlflow", "a", "--to", server.uri).out
    (first,) = server.runs()
    assert (first["status"], first["params"]["sgd.max_epochs"]) == ("FINISHED", "2")
    assert "s3cret" not in json.dumps(first)
    assert "1 up to date" in cli("mlflow", "a", "--to", server.uri).out
    cli("tag", "a", "--note", "the wide one")
    cli("mlflow", "a", "--to", server.uri)
    (noted,) = server.runs()
    assert noted["run_id"] == first["run_id"]
    assert (noted["tags"]["expctl.tags"], noted["tags"]["mlflow.note.content"]) == (
        "paper",
        "the wide one",
    )

    server.ask("runs/set-tag", {"run_id": first["run_id"], "key": "mine", "value": "yes"})
    cli("resume", "a", "sgd.max_epochs=3")
    cli("mlflow", "a", "--to", server.uri)
    (run,) = server.runs()
    train, test = json.loads(Path("a/results.json").read_text())["results"]
    assert (run["params"]["sgd.max_epochs"], run["tags"]["mine"]) == ("3", "yes")
    expected = [(epoch["epoch"], epoch["validation"]["ce"]) for epoch in train["epochs"]]
    assert server.curve(run, "train/validation/ce") == expected
    assert [step for step, _ in server.curve(run, "train/steps/ce")] == [2, 4, 6, 8, 10, 12]
    assert run["metrics"]["test.ce"] == test["metrics"]["ce"]


def test_a_moved_run_is_the_same_and_a_copy_is_another(cli, server):
    stored_run("lab/a", config={"odd[key]": 1, "odd(key)": "x" * 7000, "../up": None})
    cli("mlflow", "lab", "--to", server.uri)
    Path("lab/a").rename("lab/b")
    cli("mlflow", "lab", "--to", server.uri)
    assert len(server.runs()) == 1
    shutil.copytree("lab/b", "lab/c")
    cli("mlflow", "lab", "--to", server.uri)
    assert sorted(Path(run["tags"]["expctl.folder"]).name for run in server.runs()) == ["b", "c"]


def test_a_run_is_seen_while_it_goes(server, monkeypatch):
    def look(_job):
        deadline = time.monotonic() + 300
        while not seen and time.monotonic() < deadline:
            time.sleep(0.3)
            with suppress(OSError):
                seen.extend(run for run in server.runs() if "train/ce" in run["metrics"])

    seen = []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    monkeypatch.setattr("expctl.runs.records.recorder.LEAST_PAUSE", 0)
    monkeypatch.setattr("expctl.runs.records.recorder.PAUSE_PER_COST", 0)
    launch(plan_of({"train": training(0.9, 0.5, then=look)}), quiet=True)
    (run,) = server.runs()
    assert (seen[0]["status"], run["status"]) == ("RUNNING", "FINISHED")
    assert seen[0]["run_id"] == run["run_id"]
    assert server.curve(run, "train/ce") == [(1, 0.9), (2, 0.5)]


def test_a_sweeps_trials_are_its_children(cli, tiny, server, monkeypatch):
    monkeypatch.setattr("expctl.sweeps.run.make_workers", lambda *_: [Here(run_trial)])
    flags = ("--tag=search", "--note=a <b> try", "--mlflow", server.uri)
    cli("-m", tiny(), "sgd.learning_rate=0.1,0.5", "objective=test.ce", "run_dir=out", *flags)
    assert "2 up to date" in cli("mlflow", "out", "--to", server.uri).out
    assert "a &lt;b&gt; try" in Path("out/report.html").read_text()
    parent, *trials = sorted(server.runs(), key=lambda run: run["run_name"])
    assert [run["run_name"] for run in (parent, *trials)] == ["sweep out", "trial 0", "trial 1"]
    assert parent["metrics"]["best/test.ce"] == min(run["metrics"]["test.ce"] for run in trials)
    for run in trials:
        assert run["tags"]["mlflow.parentRunId"] == parent["run_id"]
        assert run["tags"]["expctl.tags"] == "search"


def test_a_sweep_stays_in_one_experiment_and_names_no_variables_value(cli, tiny, uri, monkeypatch):
    monkeypatch.setattr("expctl.sweeps.run.make_workers", lambda *_: [Here(run_trial)])
    monkeypatch.setenv("PLACE", "s3cret-word")
    file = tiny("name: seed-${seed}\nseed: 1\n")
    cli("-m", file, "command=train", "seed=1,2", "run_dir=${oc.env:PLACE}/out")
    assert "Sent 2 runs" in cli("mlflow", "s3cret-word", "--to", uri).out
    runs = Mlflow(uri, "seed-1").runs()
    assert len(runs) == 3 and "s3cret" not in json.dumps(runs)


@pytest.mark.parametrize("listens", [False, True])
def test_a_server_that_is_down_or_silent_fails_no_run(cli, tiny, monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
            monkeypatch.setattr(live, "LONGEST_SILENCE", 0.2)
        address = f"http://127.0.0.1:{dead.getsockname()[1]}"
        said = cli(tiny(), "run_dir=a", "--mlflow", address).err
        assert ("does not answer in time" if listens else "Connection refused") in said
        assert "`expctl mlflow a` sends it later" in said
        assert "MLFLOW_TRACKING_URI" not in os.environ
        if not listens:
            said = cli("mlflow", "a", "--to", address.replace("//", "//me:hush@"), status=1).err
            assert "Connection refused" in said and "hush" not in said
    assert json.loads(Path("a/results.json").read_text())["status"] == "completed"


def test_a_password_is_not_taken_on_the_command_line(cli, tiny):
    said = cli(tiny(), "--mlflow", "http://me:hush@127.0.0.1:1", status=2).err
    assert "MLFLOW_TRACKING_PASSWORD" in said and "hush" not in said
