import json
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from expctl.runner import run_plan
from expctl.runs.records import recorder
from tests.runs.support import Trains, epoch, plan_of, scoring, training


def metrics_lines():
    return [json.loads(line) for line in Path("out/metrics.jsonl").read_text().splitlines()]


def scalars():
    events = EventAccumulator("out/tensorboard").Reload()
    tags = events.Tags()["scalars"]
    return {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags}


def test_each_epoch_and_score_has_a_line_and_a_scalar():
    run_plan(plan_of({"fit": training(1, 0.5, validation=(2, 3)), "test": scoring(err=0.25)}))
    assert metrics_lines() == [
        {"command": "fit", "action": "train", **epoch(1, 1, 2).as_json()},
        {"command": "fit", "action": "train", **epoch(2, 0.5, 3).as_json()},
        {"command": "test", "action": "test", "samples": 7, "metrics": {"err": 0.25}},
    ]
    assert scalars() == {
        "fit/ce": [(1, 1), (2, 0.5)],
        "fit/validation/ce": [(1, 2), (2, 3)],
        "test/err": [(0, 0.25)],
        "scores/fit.ce": [(0, 0.5)],
        "scores/validation.ce": [(0, 3)],
        "scores/test.err": [(0, 0.25)],
    }


@pytest.mark.parametrize("pause", [0, 100])
def test_a_rollback_takes_its_epochs_back(pause, monkeypatch):
    monkeypatch.setattr(recorder, "LEAST_PAUSE", pause)
    monkeypatch.setattr(recorder, "PAUSE_PER_COST", 0)

    def work(job):
        epochs = []
        job.monitor.training_began(3, epochs)
        for number, loss in [(1, 4), (2, 8), (2, 3), (3, 2)]:
            epochs[number - 1 :] = [epoch(number, loss)]
            job.monitor.epoch_ended(epochs)
        return {"epochs": [each.as_json() for each in epochs]}

    run_plan(plan_of({"fit": Trains(work=work)}))
    assert [line["metrics"]["ce"] for line in metrics_lines()] == [4, 3, 2]
    assert scalars() == {"fit/ce": [(1, 4), (2, 3), (3, 2)], "scores/fit.ce": [(0, 2)]}


def test_short_epochs_do_not_rewrite_results(monkeypatch):
    monkeypatch.setattr(recorder, "LEAST_PAUSE", 100)
    writes = []
    monkeypatch.setattr(recorder, "write_record", lambda *arguments: writes.append(arguments))
    run_plan(plan_of({"fit": training(*[1] * 500)}, epochs=500))
    assert len(writes) < 10 and len(metrics_lines()) == 500
