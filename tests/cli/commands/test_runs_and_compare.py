"""`expctl runs` and `expctl compare` on stored runs."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from expctl.cli.main import main
from expctl.core.streams import Stream
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, save_model
from expctl.graph.options import NetworkOptions
from expctl.runner import run_plan
from tests.runs.support import Does, plan_of, read_json, stored_run


@pytest.fixture
def three():
    stored_run("outputs/mlp/a", 0.3, {"sgd": {"rate": 0.1}}, name="mlp")
    stored_run("outputs/mlp/b", 0.1, {"sgd": {"rate": 0.01}}, name="mlp")
    stored_run("outputs/sweep/s/0", 0.2, {"vars": {"note": "=1+1"}}, name="conv")


def listed(capsys, *arguments):
    assert main(["runs", *arguments, "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--sort", "test.err"], "b0a"),
        (["--sort", "test.err", "--reverse", "--limit", "2"], "a0"),
        (["--sort", "sgd.rate", "--reverse"], "ab0"),
        (["test.err<=0.2", "--sort", "run"], "b0"),
        (["name=ML*", "test.err>0.15"], "a"),
        (["name=ML*", "validation.ce=0.8"], "ab"),
        (["sgd.rate=1e-2"], "b"),
        (["name!=mlp"], "0"),
        (["outputs/sweep"], "0"),
        (["status=failed"], ""),
    ],
)
def test_runs_filters_and_sorts(three, capsys, arguments, expected):
    assert "".join(Path(row["run"]).name for row in listed(capsys, *arguments)) == expected


def test_runs_as_a_table_and_as_csv(three, capsys):
    main(["runs", "name=conv"])
    header, row = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (row[:2], row[header.index("test.err") + 1]) == (
        ["outputs/sweep/s/0", "completed"],
        "0.2",
    )
    main(["runs", "name=conv", "--show", "vars.note", "--format", "csv"])
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["test.err"], row["epochs"], row["vars.note"]) == ("0.2", "2", "'=1+1")


def test_runs_names_a_mistyped_key(three, capsys):
    assert main(["runs", "--sort", "test.eror"]) == 2
    assert "did you mean test.err?" in capsys.readouterr().err


def test_a_run_is_running_only_while_its_process_holds_the_folder(capsys):
    seen = {}

    def look(job):
        seen.update(status=listed(capsys, "out")[0]["status"], record=read_json("out/results.json"))

    run_plan(plan_of({"a": Does(work=look)}), quiet=True)
    Path("out/results.json").write_text(json.dumps(seen["record"]))
    assert (seen["status"], listed(capsys, "out")[0]["status"]) == ("running", "died")


@pytest.mark.parametrize("name", ["results.json", "provenance.json"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 99}', "from a newer expctl"),
        ('{"format": 1, "sta', "is damaged"),
        ('{"format": 1}', "is damaged"),
        ("[]", "not written by expctl"),
    ],
)
def test_a_run_that_cannot_be_read_is_named(three, capsys, name, content, message):
    Path("outputs/mlp/a", name).write_text(content)
    assert main(["runs"]) == 0
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 3 and message in err
    for command in ("resume", "rerun"):
        assert main([command, "outputs/mlp/a"]) == 2 and message in capsys.readouterr().err


def test_a_score_that_is_no_number_is_damage(three, capsys):
    path = Path("outputs/mlp/a/results.json")
    path.write_text(path.read_text().replace('"err": 0.3', '"err": "low"'))
    assert main(["runs"]) == 0 and "a score is not a number" in capsys.readouterr().err


def test_a_folder_of_runs_is_not_taken_for_one(three, capsys):
    assert main(["resume", "outputs/mlp"]) == 2
    assert "such as outputs/mlp/b" in capsys.readouterr().err


def run_with_model(folder, width=2, shift=0.0, **keys):
    streams = {"x": Stream((3,))}
    graph = build_graph(NetworkOptions(nodes={"z": f"dense(x, {width})"}), streams)
    model = Model.initial(graph, streams, 1, "float64")
    model = replace(model, tensors={**model.tensors, "z.b": model.tensors["z.b"] + shift})
    path = f"{folder}/model.safetensors"
    saves = Does(work=lambda job: save_model(path, model) or {"metrics": {"err": width / 8}})
    plan = plan_of({"t": saves}, run_dir=folder, writes={"t.model_path": path}, config=keys)
    run_plan(plan, quiet=True)


def test_compare_shows_differences_scores_and_models(capsys):
    run_with_model("a", same=1, rate=0.1)
    run_with_model("b", same=1, rate=0.1)
    run_with_model("c", shift=1e-7, same=1, rate=0.2)
    run_with_model("d", shift=0.5, same=1)
    run_with_model("e", width=4, same=1, rate=0.1)
    assert main(["compare", *"abcde"]) == 0
    out = capsys.readouterr().out
    rows = {words[0]: words[1:] for line in out.splitlines() if (words := line.split())}
    assert rows["rate"] == ["0.1", "0.1", "0.2", "-", "0.1"] and "same" not in rows
    assert rows["t.err"] == ["0.25"] * 4 + ["0.5"]
    verdicts = [line.partition("model.safetensors: ")[2] for line in out.splitlines()[-4:]]
    assert verdicts[:3] == [
        "same graph, weights identical bit for bit",
        "same graph, weights equal within 1e-05 (largest difference 1e-07, in z.b)",
        "same graph, different weights (largest difference 0.5, in z.b)",
    ]
    assert verdicts[3].startswith("different graphs: z")
    main(["compare", "a/model.safetensors", "d/model.safetensors", "--tolerance", "0.6"])
    assert "equal within 0.6" in capsys.readouterr().out


def test_looking_at_runs_loads_no_heavy_library():
    run_with_model("a")
    run_with_model("b")
    script = (
        "import sys; from expctl.cli.main import main\n"
        "assert not any(map(main, (['runs', '.'], ['compare', 'a', 'b'], ['report', 'a', 'b'])))\n"
        "assert not {'tensorflow', 'tensorboard', 'pyarrow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
