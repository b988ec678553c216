import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", ["reader.", "reader=", "report", "rerun", "resume"]),
        ("ti", ["timestamping=", "tiny.yaml"]),
        ("--mu", ["--multirun"]),
        ("sgd=ada", ["sgd=adadelta", "sgd=adagrad", "sgd=adam", "sgd=adamw"]),
        ("sgd.max", ["sgd.max_epochs="]),
        ("sgd.early_stopping.pa", ["sgd.early_stopping.patience="]),
        ("check tiny.yaml network.vars.", ["network.vars.hidden="]),
        ("tiny.yaml score.eval", ["score.eval_nodes="]),
        ("tiny.yaml command=train:sc", ["command=train:score"]),
        ("write.format.type=c", ["write.format.type=category"]),
        ("resume o", []),
        ("init t.csv --la", ["--label"]),
    ],
)
def test_candidates(cli, tiny, monkeypatch, line, expected):
    tiny("score: {action: test}")
    monkeypatch.setenv("COMP_LINE", f"expctl {line}")
    assert cli("-sc", "query=fish").out.split() == expected


def test_in_bash(cli):
    script = cli("-sc", "install=bash").out + (
        'COMP_LINE="expctl precision=d"; COMP_POINT=18; _expctl; echo "${COMPREPLY[@]}"'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], capture_output=True, env={**os.environ, "PATH": path}
    )
    assert done.stdout == b"double\n"
