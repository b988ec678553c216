"""What each rank runs: `on_ranks.py runs.json` makes many runs in one launch.

A run is a file, its overrides, and perhaps an accident that befalls the last rank after so many
checkpoints. Each rank writes how its runs ended to a file.
"""

import json
import os
import signal
import sys
from pathlib import Path

import expctl
from expctl.parallel.launcher import join
from expctl.training.checkpoints.saver import Saver

RANKS = join()
CHECKPOINT = Saver.checkpoint


def befall(accident):
    if accident == "error":
        raise expctl.ExpctlError("the disk is on fire")
    if accident == "bug":
        raise KeyError("oops")
    os.kill(os.getpid(), signal.SIGTERM)


def attempt(file, overrides, accident=None, after=0):
    saved = []

    def checkpoint(store, state):
        CHECKPOINT(store, state)
        saved.append(state)
        if len(saved) == after and RANKS.rank == RANKS.size - 1:
            befall(accident)

    Saver.checkpoint = checkpoint
    try:
        expctl.run(file, overrides, quiet=True)
    except (expctl.ExpctlError, SystemExit) as error:
        folder = Path(overrides["run_dir"])
        status = json.loads((folder / "results.json").read_text())["status"]
        RANKS.barrier()
        return {"error": str(error), "status": status}
    return {}


if __name__ == "__main__":
    endings = {
        name: attempt(*run) for name, run in json.loads(Path(sys.argv[1]).read_text()).items()
    }
    Path(f"{sys.argv[1]}.rank{RANKS.rank}").write_text(json.dumps(endings))
