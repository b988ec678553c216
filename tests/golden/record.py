"""Short trainings whose results guard against unintended change.

After a change that is meant to alter them, run `python -m tests.golden.record`.
"""

import hashlib
import json
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.parallel.support import EXPCTL, finished

STORED = Path(__file__).with_name("curves.json")
SHORT = ["command=[train,test]", "sgd.max_epochs=2", "cpu_threads=1", "seed=3"]
RUNS = {
    "dense": ["experiment=digits", "network=mlp", "sgd=adamw", "sgd.clip_threshold=0.5"],
    "convolutional": ["experiment=digits"],
    "recurrent": ["experiment=digit_rows", "sgd=rmsprop", "sgd.learning_rate=0.1"],
    "two ranks": ["experiment=digits", "network=mlp", "ranks=2"],
}


def machine():
    """What the last bits of a result depend on."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    facts = [platform.machine(), flags, version("tensorflow"), version("numpy")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def outcome(name, folder):
    """From a new process, whose thread pools no other test has set."""
    done = finished([*EXPCTL, *RUNS[name], *SHORT, f"run_dir={folder}/run"], folder)
    assert done.returncode == 0, done.stderr
    train, test = json.loads(Path(folder, "run/results.json").read_text())["results"]
    curve = [epoch[part]["ce"] for epoch in train["epochs"] for part in ("metrics", "validation")]
    model = Path(folder, "run/model.safetensors").read_bytes()
    return {"ce": [*curve, test["metrics"]["ce"]], "model": hashlib.sha256(model).hexdigest()}


if __name__ == "__main__":
    runs = {}
    for name in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            runs[name] = outcome(name, folder)
    STORED.write_text(json.dumps({"machine": machine(), "runs": runs}, indent=1) + "\n")
    print(f"Wrote {STORED}", file=sys.stderr)
