"""`expctl cache`: where parsed data is kept, how much there is, and clearing it."""

from datetime import datetime

from rich.filesize import decimal

from expctl.cli.arguments import CacheArguments
from expctl.core.wording import counted
from expctl.data.parsing import cache, trimming


def main(arguments: CacheArguments) -> int:
    entries, folder = cache.entries(), cache.folder().parent
    count = counted(len(entries), "parsed file")
    summary = f"{count}, {decimal(sum(entry.size for entry in entries))}"
    if arguments.what == "clear":
        cache.clear()
        print(f"Removed {summary}, from {folder}")
        return 0
    print(f"{folder}: {summary}, of at most {decimal(trimming.limit())}")
    for entry in entries:
        used = datetime.fromtimestamp(entry.used).strftime("%Y-%m-%d %H:%M")
        print(f"{decimal(entry.size):>10}  last used {used}  {entry.source}")
    return 0
