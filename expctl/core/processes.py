"""Starting one of expctl's own modules as a process."""

import sys


def module_command(module: str, *arguments: object) -> list[str]:
    """The command that runs a module. With `-P`, no file in the working folder is imported."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]
