import logging
import subprocess
import sys
from pathlib import Path


def test_a_refusal_is_one_table_and_leaves_nothing(cli, tiny):
    outcome = cli(tiny(), "sgd.maxEpochs=1", "network.nodes.z=h @ x", "stderr=log", status=2)
    title, first, second = outcome.err.splitlines()
    assert title == "tiny.yaml has 2 problems"
    assert first == "  sgd.maxEpochs    CNTK's spelling; write sgd.max_epochs"
    assert second.startswith("  network.nodes.z  h @ x")
    assert sorted(path.name for path in Path().iterdir()) == ["tiny.ctf", "tiny.yaml"]


def test_quick_commands_never_load_tensorflow(tiny):
    script = f"""
import sys
from expctl.cli.main import main
lines = [["--help"], ["check"], ["schema"], ["{tiny()}", "sgd.l3=1"], ["-m", "seed=1,x"], ["init"]]
assert [main(line) for line in lines] == [0, 0, 0, 2, 2, 0]
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_module_is_the_command():
    done = subprocess.run([sys.executable, "-m", "expctl", "chekc"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "did you mean check?" in done.stderr


def test_a_warning_about_the_data_is_shown_once_for_all_trials(cli, monkeypatch):
    monkeypatch.setattr(logging.getLogger("expctl"), "propagate", False)  # past pytest's handlers
    rows = "".join(f"{'' if n == 3 else n * n % 17},{n % 2}\n" for n in range(30))
    Path("gap.csv").write_text(f"x,y\n{rows}")
    cli("init", "gap.csv")
    (warning,) = cli("check", "gap.yaml", "-m", "sgd.l2=0,0.1,0.2").err.splitlines()
    assert warning.startswith("WARNING: ")
    assert "line 5" in warning


def test_weights_that_do_not_fit_in_memory_end_the_run_with_a_message(cli, tiny, monkeypatch):
    monkeypatch.setattr("expctl.graph.initializers.Initializer.make", lambda *_: bytearray(2**62))
    outcome = cli(tiny(), "command=dump_nodes", "model_path=null", status=1)
    assert "expctl: there is not enough memory." in outcome.err
