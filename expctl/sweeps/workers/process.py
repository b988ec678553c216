"""A process that runs trials one after another, so that it loads and compiles things once.

Tasks arrive on standard input as lines of JSON, and answers leave by the descriptor in `argv`.
"""

import dataclasses
import json
import os
import queue
import sys
import threading

from expctl.core.memory import explained_memory_limit
from expctl.runs.records.folder import to_json
from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.base import Progress, TrialTask
from expctl.sweeps.workers.task import run_trial


def main() -> None:
    tasks: queue.SimpleQueue[TrialTask] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            tasks.put(TrialTask(**json.loads(line)))
        os._exit(0)  # The sweep has ended or died; every file is whole at any moment.

    threading.Thread(target=listen, daemon=True).start()
    with os.fdopen(int(sys.argv[1]), "w", buffering=1) as channel:
        os.set_inheritable(channel.fileno(), False)

        def tell(message: Progress | Outcome) -> None:
            channel.write(to_json(dataclasses.asdict(message)) + "\n")

        while True:
            outcome = run_trial(tasks.get(), tell)
            sys.stdout.flush()
            tell(outcome)


if __name__ == "__main__":
    with explained_memory_limit():
        main()
