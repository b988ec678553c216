"""`--plugin`. A process keeps its plugins, so a command that loads one has its own process."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.training.running import regression

RELEASED = Path(__file__).parents[1] / "releases" / "lab.py"
LAB = """\
from expctl.plugin import Action, Block, Column, Declaration, Format
import numpy as np

SCALE = 1


class Plain(Format):
    suffixes = (".csv",)

    def blocks(self, advance):
        rows = SCALE * np.loadtxt(self.path, ndmin=2)
        yield Block(places=np.arange(len(rows)) + 1, columns={"x": Column(rows)})


class AddUp(Action):
    all_ranks = True
    divisor: int = 1

    def declare(self, command):
        return Declaration(nodes=lambda graph: ["x"], data="test")

    def run(self, job):
        _, data = job.data(job.model())
        total = float(data.take(np.arange(len(data)))["x"].dense().sum())
        totals = job.communicator.gather_all(total / self.divisor)
        return {"metrics": {"total": sum(totals)}}
"""
EXPERIMENT = """\
command: add_up
model_path: null
reader: {files: {test: numbers.csv}, streams: {x: {shape: 1}}}
network: {nodes: {y: 2 * x}}
"""


def expctl(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "expctl", *arguments], capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def total(folder):
    return json.loads(Path(folder, "results.json").read_text())["results"][0]["metrics"]["total"]


@pytest.fixture
def lab():
    Path("lab.py").write_text(LAB)
    Path("numbers.csv").write_text("1\n2\n3\n")
    Path("sum.yaml").write_text(EXPERIMENT)
    return "sum.yaml", "--plugin", "lab.py"


@pytest.mark.slow
def test_a_run_names_its_plugin_and_only_the_user_loads_it_again(lab, cli):
    expctl(*lab, "run_dir=out")
    assert total("out") == 6
    recorded = json.loads(Path("out/provenance.json").read_text())["plugins"]
    path, sha256 = str(Path("lab.py").absolute()), hashlib.sha256(LAB.encode()).hexdigest()
    assert recorded == {"lab.py": {"path": path, "sha256": sha256}}

    Path("lab.py").write_text(LAB.replace("SCALE = 1", "SCALE = 10; open('loaded', 'w').close()"))
    for command in ("resume", "rerun"):
        assert f"add --plugin {path}" in cli(command, "out", status=2).err
    assert not Path("loaded").exists()
    said = expctl("rerun", "out", "run_dir=again", "--plugin", "lab.py", status=4)
    assert f"plugin lab.py: {sha256[:12]} -> " in said
    assert total("again") == 60, "the cache must not hold what the earlier code parsed"


@pytest.mark.slow
def test_a_plugin_reaches_the_workers_of_a_sweep_and_their_ranks(lab, cli):
    expctl(*lab, "-m", "ranks=1,2", "add_up.divisor=1,0", "run_dir=out", status=1)
    assert [total("out/0"), total("out/2")] == [6, 12]
    line = LAB.splitlines().index(
        "        totals = job.communicator.gather_all(total / self.divisor)"
    )
    for trial in json.loads(Path("out/summary.json").read_text())["trials"][1::2]:
        assert f"lab.py failed at lab.py:{line + 1}, in run: ZeroDivisionError" in trial["error"]
    assert "this was run with lab.py" in cli("resume", "out", status=2).err
    Path("lab.py").write_text(f"{LAB}# mended\n")
    assert "would not compare" in expctl("resume", "out", "--plugin", "lab.py", status=2)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (None, "cannot read lab.py"),
        ("def f(:", "lab.py, line 1"),
        ("\nimport no_such_module", "failed at lab.py:2, in <module>: ModuleNotFoundError"),
        ("from expctl.plugin import Action\nclass Idle(Action): ...", "Idle in lab.py lacks run"),
        (LAB, "too late to add Plain"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_named(cli, code, said):
    import expctl.data.options  # noqa: F401

    if code:
        Path("lab.py").write_text(code.replace("class AddUp", "class _AddUp"))
    assert said in cli("check", "--plugin", "lab.py", status=2).err


@pytest.mark.slow
def test_a_plugin_written_to_the_first_manual_runs_and_its_model_names_it(cli):
    Path("data.jsonl").write_text('{"x": [1, 2]}\n{"x": [3, 4]}\n')
    Path("prune.yaml").write_text(
        "command: [prune, write]\nrun_dir: out\n"
        "reader: {files: {test: data.jsonl}, streams: {x: {}}}\n"
        "network: {nodes: {z: 'highway(x, snake(x))'}, outputs: [z]}\n"
        "model_path: pruned.safetensors\n"
        "prune: {model_path: null, output_model_path: pruned.safetensors}\n"
    )
    expctl("prune.yaml", "--plugin", str(RELEASED))
    assert float(Path("out/write.z").read_text().split()[0]) == pytest.approx(1.354037, abs=1e-5)
    refusal = cli(
        "prune.yaml", "command=plot", "prune=null", "reader=null", "network=null", status=2
    )
    assert "needs the op snake of the plugin lab.py; add --plugin lab.py" in refusal.err


def test_a_run_does_not_go_on_without_a_package_that_it_had(cli):
    cli(regression())
    provenance = json.loads(Path("out/provenance.json").read_text())
    provenance["plugins"] = {"lab-rules": {"sha256": "0" * 64, "version": "1.2"}}
    Path("out/provenance.json").write_text(json.dumps(provenance))
    for command in ("resume", "rerun"):
        assert "the package lab-rules 1.2; install it" in cli(command, "out", status=2).err
