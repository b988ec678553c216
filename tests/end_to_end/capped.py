"""Runs command lines, one on each line of input, under caps on memory and CPU time."""

import io
import json
import math
import resource
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout

MEMORY = 1 << 30
SECONDS = 20
"""For each command line. The slowest takes a quarter of it."""

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard = resource.getrlimit(resource.RLIMIT_CPU)
    from expctl.cli.main import main

    for request in map(json.loads, sys.stdin):
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + SECONDS, hard))
        shown = io.StringIO()
        with chdir(request["folder"]), redirect_stdout(shown), redirect_stderr(shown):
            status = main(request["arguments"])
        print(json.dumps([status, shown.getvalue()]), flush=True)
