import logging
import math
import os
import re
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from expctl import backends
from expctl.backends.hardware import Gpu, Hardware
from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.signals import Interrupted
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator
from expctl.plan.outlines import Outline
from expctl.runner import run_plan
from expctl.runs.display.log import early_warnings
from expctl.runs.monitor import Monitor, Stopped
from tests.runs.support import AllDo, Does, failing, plan_of, read_json, scoring, training

log = logging.getLogger("expctl.test")


class Computes(Does):
    computes: ClassVar[bool] = True


def test_commands_run_in_order_and_see_earlier_results():
    later = Does(work=lambda job: {"saw": [r["command"] for r in job.results]})
    results = run_plan(plan_of({"a": training(0.9, 0.5), "b": scoring(err=0.25), "c": later}))
    assert results[2]["saw"] == ["a", "b"]
    stored = read_json("out/results.json")
    assert (stored["format"], stored["status"], stored["results"]) == (2, "completed", results)


def test_a_pipe_gets_cntks_markers_as_plain_lines(capfd):
    run_plan(plan_of({"first": training(1, 1), "second": training(1, 1), "t": scoring(err=0.25)}))
    out, err = capfd.readouterr()
    lines = [line for line in err.splitlines() if line.startswith(("CNTK", "Action", "__"))]
    assert lines == [
        "CNTKModelPath: m/first.bin",
        "CNTKCommandTrainInfo: first : 2",
        "CNTKModelPath: m/second.bin",
        "CNTKCommandTrainInfo: second : 2",
        "CNTKCommandTrainInfo: CNTKNoMoreCommands_Total : 4",
        "CNTKCommandTrainBegin: first",
        "CNTKCommandTrainEnd: first",
        'Action "train" complete.',
        "CNTKCommandTrainBegin: second",
        "CNTKCommandTrainEnd: second",
        'Action "train" complete.',
        'Action "test" complete.',
        "__COMPLETED__",
    ]
    assert f'{"#" * 78}\n#{" " * 76}#\n# Action "test"{" " * 62}#\n' in err
    assert err.endswith("__COMPLETED__\n") and "\x1b" not in err and not out
    assert Path("out/logs/rank0.log").read_text() == err


def test_progress_is_the_share_of_all_commands_epochs(capfd):
    actions = {"a": training(0.9, 0.5), "stops_early": training(0.25)}
    run_plan(plan_of(actions, progress_tracing=True, timestamping=True))
    out, err = capfd.readouterr()
    assert out == "PROGRESS: 50.00%\nEVALERR: 0.5000000%\nPROGRESS: 100.00%\nEVALERR: 0.2500000%\n"
    assert all(re.match(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d: ", line) for line in err.splitlines())


def noisy(job):
    os.write(2, b"from native code\n")
    log.debug("a detail")


def test_native_output_goes_to_the_log_and_not_to_the_screen(capfd):
    run_plan(plan_of({"a": Does(work=noisy)}))
    os.write(2, b"afterwards\n")
    err, kept = capfd.readouterr().err, Path("out/logs/rank0.log").read_text()
    assert "from native code" in kept and "from native code" not in err
    assert "afterwards" in err and "a detail" not in kept


def test_stderr_takes_everything(capfd):
    run_plan(plan_of({"a": Does(work=noisy), "b": Does()}, stderr="logs/x", trace_level=1))
    assert "from native code\na detail\n" in Path("logs/x_a_b.log").read_text()
    assert Path("out/logs/rank0.log").read_text().endswith("__COMPLETED__\n")
    assert capfd.readouterr() == ("", "")


def test_quiet_shows_nothing(capfd):
    run_plan(plan_of({"a": training(1, 1)}, progress_tracing=True), quiet=True)
    assert capfd.readouterr() == ("", "")


def test_the_header_describes_the_devices_and_keeps_start_up_noise_out_of_sight(monkeypatch, capfd):
    def start(settings, ranks):
        os.write(2, b"start-up noise\n")
        return Hardware("9.9", 3, 0, (Gpu(0, "Big GPU", "9.0", 80 * 2**30),))

    monkeypatch.setattr(backends, "start", start)
    run_plan(plan_of({"a": Does()}))
    assert "Big GPU" not in capfd.readouterr().err
    run_plan(plan_of({"a": Computes()}, seed=77))
    err = capfd.readouterr().err
    for part in ("tensorflow 9.9", "Big GPU, compute capability 9.0, 80.0 GiB", "  seed: 77\n"):
        assert part in err
    assert "noise" not in err and "start-up noise" in Path("out/logs/rank0.log").read_text()


def test_a_refused_device_leaves_no_folder(monkeypatch):
    monkeypatch.setattr(backends, "start", lambda *_: failing(Refusal.of("device", "none"))(None))
    with pytest.raises(Refusal):
        run_plan(plan_of({"a": Does(), "b": Computes()}, run_dir="deep/out", stderr="logs/x"))
    assert not list(Path().iterdir())


def test_a_refusal_by_the_first_command_puts_the_folder_back():
    refuses = {"a": Does(work=failing(Refusal.of("sgd", "has changed")))}
    with pytest.raises(Refusal):
        run_plan(plan_of(refuses, run_dir="deep/out"))
    assert not list(Path().iterdir())
    run_plan(plan_of({"a": training(1, 1)}, seed=1))
    before = {
        p: p.read_bytes() for p in Path("out").rglob("*") if p.is_file() and p.suffix != ".log"
    }
    with pytest.raises(Refusal):
        run_plan(plan_of(refuses, seed=2))
    assert before == {p: p.read_bytes() for p in before} and not Path("out/earlier").exists()


def test_a_second_run_in_a_folder_keeps_the_records_of_the_first():
    run_plan(plan_of({"a": scoring(err=0.5)}))
    run_plan(plan_of({"b": scoring(err=0.25)}))
    assert read_json("out/earlier/1/results.json")["results"][0]["metrics"] == {"err": 0.5}
    assert [entry["command"] for entry in read_json("out/results.json")["results"]] == ["b"]


@pytest.mark.parametrize(
    ("error", "raised", "status"),
    [
        (ExpctlError("it broke"), ExpctlError, "failed"),
        (Refusal.of("key", "it broke"), ExpctlError, "failed"),
        (ZeroDivisionError("it broke"), ZeroDivisionError, "failed"),
        (Stopped("it broke"), Stopped, "interrupted"),
    ],
)
def test_a_failure_keeps_earlier_results_and_stops_the_rest(error, raised, status):
    Path("done").write_text("from an earlier run")
    actions = {"a": scoring(err=0.5), "b": training(0.9, then=failing(error)), "c": Does()}
    with pytest.raises(raised) as caught:
        run_plan(plan_of(actions, done_file="done"))
    stored = read_json("out/results.json")
    assert caught.type is raised and stored["status"] == status and "it broke" in stored["error"]
    assert [entry["status"] for entry in stored["results"]] == ["completed", status]
    assert len(stored["results"][1]["epochs"]) == 1
    kept = Path("out/logs/rank0.log").read_text()
    assert "EXCEPTION occurred: " in kept and "__COMPLETED__" not in kept
    assert not Path("done").exists() and "it broke" in Path("out/report.html").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_interrupts(number):
    handler = signal.getsignal(number)
    with pytest.raises(Interrupted) as caught:
        run_plan(plan_of({"a": Does(work=lambda job: signal.raise_signal(number))}))
    assert caught.value.exit_status == 128 + number
    assert read_json("out/results.json")["status"] == "interrupted"
    assert signal.getsignal(number) == handler


def test_the_done_file_says_when_and_where():
    run_plan(plan_of({"a": Does()}, done_file="flags/done"))
    pattern = r"successfully finished at \d{4}/\d\d/\d\d \d\d:\d\d:\d\d on \S+\n"
    assert re.fullmatch(pattern, Path("flags/done").read_text())


def test_numbers_that_are_not_finite_leave_valid_json():
    more = {"values": np.array([1, np.inf]), "count": np.int64(3)}
    run_plan(plan_of({"a": training(math.inf, math.nan), "b": scoring(more, e=np.float32("nan"))}))
    first, second = read_json("out/results.json")["results"]
    assert [row["metrics"]["ce"] for row in first["epochs"]] == [None, None]
    assert (second["metrics"], second["values"], second["count"]) == ({"e": None}, [1, None], 3)
    assert "NaN" not in Path("out/metrics.jsonl").read_text()


def test_a_callers_monitor_can_prune():
    class Pruner(Monitor):
        def epoch_ended(self, epochs):
            if epochs[-1].metrics["ce"] > 1:
                raise Stopped("pruned")

    with pytest.raises(Stopped):
        run_plan(plan_of({"a": training(1, 2, 3)}, epochs=3), monitor=Pruner())
    assert len(read_json("out/results.json")["results"][0]["epochs"]) == 2


def test_profile_says_where_the_time_went(capfd):
    def work(job):
        with spending("compiling"):
            return {}

    run_plan(plan_of({"a": Does(work=work)}, profile=True))
    stored = read_json("out/results.json")
    assert {"starting", "compiling", "saving", "other"} == stored["profile"].keys()
    assert sum(stored["profile"].values()) <= stored["seconds"]
    assert re.search(r"^compiling .* s +\d+%$", capfd.readouterr().err, re.M)


class SecondRank(Communicator):
    """Plays rank 1 beside a rank 0 whose results all say `from: 0`."""

    rank, size, launched, barriers = 1, 2, True, 0

    def broadcast(self, value):
        return value | {"from": 0} if isinstance(value, dict) else value

    def barrier(self):
        self.barriers += 1


def test_another_rank_runs_only_shared_actions_and_writes_only_its_logs(capfd):
    sizes, ranks = [], SecondRank()
    note = lambda job: sizes.append((job.command.name, job.communicator.size))  # noqa: E731
    actions = {"a": AllDo(work=note), "b": Does(work=note)}
    results = run_plan(plan_of(actions, stderr="x", done_file="done"), ranks)
    assert sizes == [("a", 2)] and ranks.barriers == 2
    assert [entry["from"] for entry in results] == [0, 0]
    written = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    assert written == ["out/logs/rank1.log", "x_a_b.logrank1"]
    assert capfd.readouterr() == ("", "")


def test_commands_are_checked_again_as_soon_as_their_input_is_made():
    def checks(preview):
        if Path("made").exists():
            preview.problem("size", "does not fit")

    makes = Does(work=lambda job: Path("made").touch())
    plan = plan_of({"a": makes, "long": training(1, 1), "c": Does(checks=checks)})
    outlines = tuple(Outline(command, waits=command.name == "c") for command in plan.commands)
    with pytest.raises(ExpctlError, match=r"c\.size: does not fit") as caught:
        run_plan(replace(plan, outlines=outlines))
    assert caught.value.exit_status == 1
    assert [entry["command"] for entry in read_json("out/results.json")["results"]] == ["a"]


def test_a_later_check_logs_only_its_new_warnings(capfd):
    def checks(preview):
        preview.warn("old", "is odd")
        preview.warn("new", "is odd")
        preview.waits = True

    plan = plan_of({"a": Does(), "b": Does(), "c": Does(checks=checks)})
    outlines = tuple(Outline(command, waits=True) for command in plan.commands)
    run_plan(replace(plan, outlines=outlines, warnings=(Problem("c.old", "is odd"),)))
    assert re.findall(r"WARNING: (.*): is odd", capfd.readouterr().err) == ["c.old", "c.new"]


def test_a_warning_is_given_once(capfd):
    def read(_job):
        for text in ("a.csv is odd", "b.csv is odd"):
            logging.getLogger("expctl.data.source").warning(text)
        return {}

    with early_warnings():
        logging.getLogger("expctl.data.source").warning("a.csv is odd")
        assert capfd.readouterr().err == "WARNING: a.csv is odd\n"
        run_plan(plan_of({"a": Does(work=read), "b": Does(work=read)}))
    kept = Path("out/logs/rank0.log").read_text()
    assert re.findall(r"(.*) is odd", capfd.readouterr().err) == ["WARNING: b.csv"]
    assert re.findall(r"(.*) is odd", kept) == ["WARNING: a.csv", "WARNING: b.csv"]


def test_data_that_changes_before_its_command_fails_the_run_and_afterwards_warns(capfd):
    data = Path("data.txt")
    data.write_text("1")
    changes = Does(work=lambda job: {"length": data.write_text(data.read_text() + "1")})
    reads = Does(checks=lambda preview: preview.reads("file", "data.txt"))
    with pytest.raises(ExpctlError, match=r"data\.txt changed during the run.*expctl resume"):
        run_plan(plan_of({"a": changes, "b": reads}, reads={"b.file": "data.txt"}))
    run_plan(plan_of({"b": reads, "a": changes, "c": Does()}, reads={"b.file": "data.txt"}))
    assert "WARNING: data.txt changed during the run" in capfd.readouterr().err
    assert read_json("out/provenance.json")["changed_inputs"] == ["b.file"]


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_closed_pipe_does_not_stop_the_run(name, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:  # noqa: PTH123
        patch.setattr(sys, name, pipe)
        run_plan(plan_of({"a": training(1, 1)}, progress_tracing=True))
    kept = Path("out/logs/rank0.log").read_text()
    assert kept.count("can no longer be written") == 1 and kept.endswith("__COMPLETED__\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_loses_nothing():
    def fill(job):
        Path("out/metrics.jsonl").unlink()
        Path("out/metrics.jsonl").symlink_to("/dev/full")
        return {"metrics": {"err": 1}}

    with pytest.raises(ExpctlError, match=r"metrics\.jsonl: No space left on device"):
        run_plan(plan_of({"a": training(0.9, 0.5), "b": Does(work=fill)}))
    stored = read_json("out/results.json")
    assert stored["status"] == "failed" and len(stored["results"][0]["epochs"]) == 2


def test_a_read_only_folder_is_refused(monkeypatch):
    monkeypatch.setattr(Path, "mkdir", lambda *_, **__: failing(OSError(30, os.strerror(30)))(None))
    with pytest.raises(Refusal, match="run_dir: cannot write in out: Read-only file system"):
        run_plan(plan_of({"a": Does()}))


def test_an_output_in_a_read_only_folder_is_refused_before_any_command(monkeypatch):
    Path("models").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "models")
    with pytest.raises(Refusal, match=r"a\.model_path: cannot write models/new/m, .* is read-only"):
        run_plan(plan_of({"a": Does()}, writes={"a.model_path": "models/new/m"}))
    assert not Path("out").exists()


def test_two_live_runs_never_share_a_folder():
    def intrude(job):
        with pytest.raises(Refusal, match="still going"):
            run_plan(plan_of({"b": Does()}, seed=2))

    run_plan(plan_of({"a": Does(work=intrude)}))
    assert read_json("out/provenance.json")["seed"] == 1
