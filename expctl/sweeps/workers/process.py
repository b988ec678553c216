"""A process that runs trials one after another, so that it loads and compiles things once.

Tasks arrive on standard input as lines of JSON, and news leaves by the descriptor in `argv`.
"""

import json
import os
import queue
import sys
import threading

from expctl.runs.records.folder import to_json
from expctl.sweeps.workers.task import News, Task, perform


def main() -> None:
    tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            tasks.put(Task(**json.loads(line)))
        os._exit(0)  # The sweep has ended or died; every file is whole at any moment.

    threading.Thread(target=listen, daemon=True).start()
    with os.fdopen(int(sys.argv[1]), "w", buffering=1) as channel:
        os.set_inheritable(channel.fileno(), False)

        def tell(news: News) -> None:
            channel.write(to_json(news) + "\n")

        while True:
            ending = perform(tasks.get(), tell)
            sys.stdout.flush()
            tell(ending)


if __name__ == "__main__":
    main()
