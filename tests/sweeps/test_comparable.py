"""A ranking holds only scores of this sweep's models, on one version of the data."""

import json
import shutil
from pathlib import Path

import pytest

from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.task import run_trial

ONE_EPOCH = ("sgd.max_epochs=1", "command=train", "sweep.workers=1", "run_dir=out")


def statuses(summary):
    return [trial["status"] for trial in summary["trials"]]


def kept(folder, node):
    results = json.loads(Path(folder, "results.json").read_text())["results"]
    return results[0]["epochs"][-1]["validation"][node]


def add_row():
    with Path("tiny.ctf").open("a") as file:
        file.write("|x 9 0 |labels 1 0\n")


def test_a_new_sweep_in_an_old_folder_does_not_take_the_old_scores(cli, tiny, workers, summary):
    line = ("-m", tiny(), *ONE_EPOCH, "objective=validation.ce")
    workers()
    cli(*line, "sgd.learning_rate=choice(0.001)")
    old, table = kept("out/0", "ce"), Path("out/summary.csv").read_text()
    workers(lambda *_: Outcome("interrupted"))
    cli(*line, "sgd.learning_rate=choice(1)", "make_mode=false", status=1)
    assert kept("out/0", "ce") == old
    assert Path("out/earlier/1/summary.csv").read_text() == table
    assert "Learning curves" not in Path("out/report.html").read_text()
    workers()
    cli("resume", "out")
    assert summary()["ranking"][0]["mean"] == kept("out/0", "ce") < old


def test_trials_on_two_versions_of_the_data_are_not_ranked_together(cli, tiny, workers, summary):
    def changing(task, tell):
        if task.number == 1:
            add_row()
        return run_trial(task, tell)

    workers(changing)
    cli("-m", tiny(), *ONE_EPOCH, "seed=1,2,3", status=1)
    assert statuses(summary()) == ["completed", "failed"]
    assert "changed during the sweep" in summary()["trials"][1]["error"]
    workers()
    assert "tiny.ctf has changed since trial 0" in cli("resume", "out", status=2).err
    tiny()
    cli("resume", "out")
    assert statuses(summary()) == ["completed"] * 3
    cli("tiny.yaml", "sgd.max_epochs=1", "command=train", "seed=2", "run_dir=alone")
    assert kept("out/1", "ce") == kept("alone", "ce")


def test_a_search_over_a_range_is_extended(cli, tiny, workers, summary):
    workers()
    line = ("-m", tiny(), *ONE_EPOCH, "sgd.learning_rate=interval(0.1,1)", "sweep.method=random")
    cli(*line, "sweep.trials=1", "make_mode=false")
    first = summary()["trials"][0]
    cli(*line, "sweep.trials=2")
    assert summary()["trials"][0] == first
    assert statuses(summary()) == ["completed"] * 2


def test_seeds_are_pruned_together_or_not_at_all(cli, tiny, workers, summary):
    begun = []

    def work(task, _tell):
        begun.append(task.number)
        loss = task.config["sgd"]["l2"] + task.config["seed"]
        if task.medians and loss > task.medians[0]:
            return Outcome("pruned")
        return Outcome("completed", loss, curve=[loss])

    workers(work)
    cli("-m", tiny(), *ONE_EPOCH, "sgd.l2=1,9,2", "seed=1,2,3,4", "sweep.prune=true")
    assert begun == [0, 1, 2, 3, 4, 8, 9, 10, 11]
    assert statuses(summary())[4:8] == ["pruned"] * 4
    assert [standing["mean"] for standing in summary()["ranking"]] == [3.5, 4.5]


def test_format_1_is_ranked_by_its_kept_models_in_its_own_direction(cli, workers, summary):
    workers()
    shutil.copytree(Path(__file__).parent / "stored", ".", dirs_exist_ok=True)
    record = json.loads(Path("sweep/sweep.json").read_text())
    record["objective"] = "validation.ce"  # The journal holds another number.
    Path("sweep/sweep.json").write_text(json.dumps(record))
    cli("resume", "sweep")
    cli("resume", "sweep")
    assert summary("sweep")["maximize"] is False
    objectives = [trial["objective"] for trial in summary("sweep")["trials"]]
    assert objectives == [kept(f"sweep/{number}", "ce") for number in range(3)]


@pytest.mark.parametrize("name", ["summary.csv", "sweep.json", "report.html"])
def test_a_sweep_replaces_no_file_of_the_users(cli, tiny, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    err = cli("-m", tiny(), *ONE_EPOCH, "seed=1,2", "make_mode=false", status=2).err
    assert f"has a {name} of yours" in err
    assert Path("out", name).read_text() == "mine"


def test_a_sweep_replaces_none_of_its_inputs(cli, tiny, workers):
    workers(lambda *_: Outcome("completed", 1))
    cli("-m", tiny(), *ONE_EPOCH, "seed=1,2")
    err = cli("-m", "out/best.yaml", *ONE_EPOCH, "seed=3,4", "make_mode=false", status=2).err
    assert "best.yaml, and writes there" in err


def test_a_file_of_the_users_in_a_trials_folder_is_found_before_any_trial_starts(cli, tiny):
    Path("out/1").mkdir(parents=True)
    Path("out/1/results.json").write_text("mine")
    assert "results.json of yours" in cli("-m", tiny(), *ONE_EPOCH, "seed=1,2", status=2).err
    assert not Path("out/0").exists()


def test_a_done_file_is_none_of_the_sweeps_records(cli, tiny):
    line = ("-m", tiny(), *ONE_EPOCH, "seed=1,2", "done_file=out/summary.csv")
    assert "which the sweep writes" in cli(*line, status=2).err


def test_a_trial_replaces_no_data_that_another_names_and_does_not_read(cli, tiny):
    Path("a.ctf").write_text("mine")
    keys = ["vars.n=p,q", "vars.data={p: a.ctf, q: b.ctf}", "vars.done={p: c, q: a.ctf}"]
    keys += ["done_file=${vars.done.${vars.n}}", "reader.files.spare=${vars.data.${vars.n}}"]
    assert "another would replace it" in cli("-m", tiny(), *ONE_EPOCH, *keys, status=2).err
    assert Path("a.ctf").read_text() == "mine"


def test_trials_that_differ_in_their_seeds_are_ranked_as_one(cli, tiny, workers, summary):
    workers(lambda task, _: Outcome("completed", task.number))
    cli("-m", tiny(), *ONE_EPOCH, "sgd.l2=0,0.1", "seed=1,2", "reader.split.seed=1,2")
    ranking = summary()["ranking"]
    assert [(s["values"], s["mean"]) for s in ranking] == [
        ({"sgd.l2": 0}, 1.5),
        ({"sgd.l2": 0.1}, 5.5),
    ]
    assert ranking[0]["deviation"] == pytest.approx((5 / 3) ** 0.5)


def test_a_report_of_runs_shows_that_they_read_different_data(cli, tiny):
    file = tiny()
    for name in "ab":
        cli(file, "sgd.max_epochs=1", "command=train", f"run_dir={name}")
        add_row()
    cli("report", "a", "b")
    assert "content of reader.files.train" in Path("report.html").read_text()
