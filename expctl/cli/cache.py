"""`expctl cache`: where parsed data is kept, how much there is, and clearing it."""

import argparse
from datetime import datetime

from rich.filesize import decimal

from expctl.data import cache


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="expctl cache",
        description="Show or clear the cache of parsed data files. EXPCTL_CACHE names its folder.",
    )
    parser.add_argument("what", nargs="?", choices=["show", "clear"], default="show")
    clearing = parser.parse_args(arguments).what == "clear"
    entries, folder = cache.entries(), cache.folder().parent
    count = f"{len(entries)} parsed file{'' if len(entries) == 1 else 's'}"
    summary = f"{count}, {decimal(sum(entry.size for entry in entries))}"
    if clearing:
        cache.clear()
        print(f"Removed {summary}, from {folder}")
        return 0
    print(f"{folder}: {summary}")
    for entry in entries:
        used = datetime.fromtimestamp(entry.used).strftime("%Y-%m-%d %H:%M")
        print(f"{decimal(entry.size):>10}  last used {used}  {entry.source}")
    return 0
