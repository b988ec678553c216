"""What expctl does to the process of a program that calls it, and on Windows."""

import subprocess
import sys

from tests.runs.support import write_experiment

CALLER = """
import gc, os
import numpy as np
from hydra import version
import expctl

version.setbase("1.1")
state = lambda: (dict(os.environ), gc.get_freeze_count(), os.getcwd(), str(version.getbase()))
before = state()
model = expctl.load_model(expctl.run("tiny.yaml", ["sgd.max_epochs=1"], quiet=True).model_path)
import tensorflow as tf

for _ in range(2):
    tf.random.normal([1])  # Under determinism, this needs a seed.
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    assert state() == before
    model.predict({"x": np.zeros((1, 3))})
tf.config.experimental.enable_op_determinism()
expctl.run("tiny.yaml", ["sgd.max_epochs=1", "deterministic=false"], quiet=True)
try:
    tf.random.normal([1])
except RuntimeError:
    print("still deterministic")
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_run_and_predict_leave_the_process_as_they_found_it():
    write_experiment()
    done = python(CALLER)
    assert done.stdout == "still deterministic\n", done.stderr


def test_on_windows_the_command_and_the_api_say_to_use_wsl2():
    windows = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; "
    done = python(windows + "from expctl.cli.main import main; main(['--help'])")
    assert done.returncode == 1 and "WSL2" in done.stderr and "Traceback" not in done.stderr
    assert "WSL2" in python(windows + "from expctl import run").stderr.splitlines()[-1]
