"""The command line: `arguments` has the flags, and `commands/` one file for each subcommand."""

import sys

from expctl import _USE_WSL2

if sys.platform == "win32":  # Before any import that needs its signals or file locks.
    raise SystemExit(_USE_WSL2)
