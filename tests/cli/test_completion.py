import os
import select
import shutil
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
        ("sgd.max", ["sgd.max_epochs=", "sgd.max_steps="]),
        ("sgd.early_stopping.pa", ["sgd.early_stopping.patience="]),
        ("check tiny.yaml network.vars.", ["network.vars.hidden="]),
        ("tiny.yaml score.eval", ["score.eval_nodes="]),
        ("tiny.yaml command=train:sc", ["command=train:score"]),
        ("write.format.type=c", ["write.format.type=category"]),
        ("resume o", []),
        ("init t.csv --la", ["--label"]),
        ("init t.csv --task t", ["tagging"]),
        ("-c h", ["hydra"]),
        ("--info d", ["defaults", "defaults-tree"]),
        ("cache ", ["clear", "show"]),
        ("cache show ", []),
        ("--config-dir ", []),
        ("--help lst", ["lstm"]),
    ],
)
def test_candidates(cli, tiny, monkeypatch, line, expected):
    tiny("score: {action: test}")
    monkeypatch.setenv("COMP_LINE", f"expctl {line}")
    assert cli("-sc", "query=fish").out.split() == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("my", r"my\ \(1\).yaml"),
        ("'my (", "my (1).yaml"),
        ("seed=1 my", r"my\ \(1\).yaml"),
        (r"my\ \(1\).yaml command=train:sc", "score"),
        ("'my (1).yaml' 'command=[train,sc", "command=[train,score"),
    ],
)
def test_bash_gets_what_it_replaces_with_its_quoting(cli, tiny, monkeypatch, line, expected):
    Path(tiny("score: {action: test}")).rename("my (1).yaml")
    monkeypatch.setenv("COMP_LINE", f"expctl {line}")
    assert cli("-sc", "query=bash").out == f"{expected}\n"


def test_resume_completes_the_keys_of_the_run(cli, tiny, monkeypatch):
    Path("out").mkdir()
    Path(tiny("vars: {mine: 1}")).rename("out/config.yaml")
    monkeypatch.setenv("COMP_LINE", "expctl resume out vars.")
    assert cli("-sc", "query=fish").out == "vars.mine=\n"


@pytest.mark.parametrize("shell", ["bash --norc", "zsh -f", "fish --no-config"])
def test_tab_in_a_real_shell(cli, tiny, shell):
    name = shell.split()[0]
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    Path(tiny()).rename("my lab.yaml")
    Path("script").write_text(cli("-sc", f"install={name}").out)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(Path.cwd()), "TERM": "xterm", "LANG": "C.UTF-8"}
    keyboard, terminal = os.openpty()

    def type_until(keys, sign):
        os.write(keyboard, keys.encode())
        shown = b""
        while sign.encode() not in shown:
            assert select.select([keyboard], [], [], 120)[0], shown
            shown += os.read(keyboard, 4096)

    command = ["setsid", "--ctty", *shell.split()]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, env=environment, **streams) as process:
        try:
            type_until("source ./script; echo RE''ADY\r", "READY")
            # Ctrl-A and Ctrl-E go to the ends of the line.
            keys = "expctl my\tnetwork.vars.\t5\x01printf '%s\\n' \x05 >typed; echo DO''NE\r"
            type_until(keys, "DONE")
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert Path("typed").read_text() == "expctl\nmy lab.yaml\nnetwork.vars.hidden=5\n"
