"""`expctl clean`: show what can be removed, ask, and remove it."""

import fnmatch
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal

from expctl.cleaning.references import References
from expctl.cleaning.removal import remove, stamps_of
from expctl.cleaning.surplus import Kind, Surplus, SurplusFinder, near
from expctl.cli.arguments import CleanArguments
from expctl.cli.stored_runs import Selection, print_grid, runs_under
from expctl.core.errors import ExpctlError, Refusal, suggestion
from expctl.core.wording import counted
from expctl.data.parsing import cache, trimming
from expctl.runs.compare.listing import NOTE, TAGS, Condition
from expctl.runs.display.summary import Grid
from expctl.runs.records.folder import PROVENANCE, RESULTS
from expctl.runs.records.notes import read_notes
from expctl.runs.records.stored import StoredRun
from expctl.runs.records.trials import sweep_of

UNUSED_DAYS = 30
_NOUNS = {"epochs": "epoch file", "checkpoints": "checkpoint file"}
_WHOLE = {"failed": "the failed run", "resumable": "the failed run, which could be resumed"}
_STATES = {"changed": "its file has changed", "missing": "its file is gone", "matched": "unused"}


def main(arguments: CleanArguments) -> int:
    surveyed, entries = _survey(arguments), _old_entries(arguments)
    found = [surplus for surplus in surveyed if surplus.files]
    stamps = {surplus.folder: stamps_of(surplus) for surplus in found}
    sizes = {p: stamp[1] if stamp else 0 for each in stamps.values() for p, stamp in each.items()}
    _show(surveyed, entries, sizes, every_file=arguments.dry_run)
    if not found and not entries:
        print("There is nothing to remove.")
        return 0
    total = sum(sizes[path] for each in found for path in each.files) + sum(e.size for e in entries)
    if any("checkpoints" in surplus.files.values() for surplus in found):
        print("A run without its checkpoints keeps its model, but cannot train on where it ended.")
    if arguments.dry_run:
        print(f"This would free {decimal(total)}.")
        return 0
    if not arguments.yes and not _agrees(f"Remove {decimal(total)}?"):
        print("Nothing was removed.")
        return 1
    # While the question waited, a run may have begun that needs some of it.
    current = {s.folder: s for s in (found if arguments.yes else _survey(arguments))}
    freed, status = sum(entry.size for entry in entries if trimming.drop(entry)), 0
    for folder in stamps:
        try:
            remove(current.get(folder, Surplus(folder)), stamps[folder])
            freed += sum(sizes[path] for path in current[folder].files)
        except (ExpctlError, OSError) as error:
            print(f"expctl: left {near(folder)}: {error}", file=sys.stderr)
            status = 1
    print(f"Freed {decimal(freed)}.")
    return status


def _names_kinds(arguments: CleanArguments) -> bool:
    return arguments.epochs or arguments.checkpoints or arguments.failed or arguments.cache


def _survey(arguments: CleanArguments) -> list[Surplus]:
    every = not _names_kinds(arguments)
    asked: dict[Kind, bool] = {
        "epochs": every or arguments.epochs,
        "checkpoints": every or arguments.checkpoints,
        "failed": every or arguments.failed,
        "resumable": arguments.failed,
    }
    if not any(asked.values()):
        if arguments.words:
            raise Refusal.of(arguments.words[0], "names runs, but --cache is only about the cache")
        return []
    selection = Selection.parse(arguments.words)
    present = runs_under(selection.roots)
    runs = {run.folder.resolve(): run for run in selection.among(present)}
    _refuse_slips(selection.conditions, present)
    if any(condition.key in (TAGS, NOTE) for condition in selection.conditions):
        for folder in runs:
            read_notes(folder)  # Damaged notes must not pass for none.
    idle = [run for run in runs.values() if _idle_days(run) >= (arguments.older_than or 0)]
    references = References([Path(root).expanduser() for root in selection.roots], idle)
    finder = SurplusFinder(references, [kind for kind, wanted in asked.items() if wanted])
    return [finder.of(run) for run in idle]


def _refuse_slips(conditions: Sequence[Condition], runs: Sequence[StoredRun]) -> None:
    """A misspelt `tag!=paper` would protect nothing."""
    tags = {tag.lower() for run in runs for tag in run.notes.tags}
    for condition in conditions:
        if (condition.key, condition.relation) != (TAGS, "!="):
            continue
        for pattern in condition.tag_patterns:
            if not fnmatch.filter(tags, pattern) and (hint := suggestion(pattern, tags, 0.7)):
                raise Refusal.of("tag", f"no run has the tag {pattern}{hint}")


def _idle_days(run: StoredRun) -> float:
    records = [path for name in (PROVENANCE, RESULTS) if (path := run.folder / name).exists()]
    return max(time.time() - max(path.stat().st_mtime for path in records), 0) / trimming.DAY


def _old_entries(arguments: CleanArguments) -> list[trimming.Entry]:
    if not arguments.cache and (_names_kinds(arguments) or arguments.words):
        return []

    def is_old(entry: trimming.Entry) -> bool:
        days = arguments.older_than
        if days is None:
            days = UNUSED_DAYS if entry.state == "matched" else 0
        return time.time() - entry.used >= days * trimming.DAY

    return [entry for entry in cache.entries() if is_old(entry) and not trimming.is_in_use(entry)]


def _show(
    surveyed: Sequence[Surplus],
    entries: Sequence[trimming.Entry],
    sizes: dict[Path, int],
    *,
    every_file: bool,
) -> None:
    """A row for each run, sweep and cache entry, and then what stays and why."""
    files: dict[Path, dict[Path, Kind]] = defaultdict(dict)
    reasons: Counter[tuple[Path, str]] = Counter()
    for surplus in surveyed:
        place = sweep_of(surplus.folder) or surplus.folder
        files[place] |= surplus.files
        if surplus.kept:
            reasons[place, surplus.kept] += place != surplus.folder
    rows = []
    for place, own in files.items():
        if every_file:
            rows += [[str(near(path)), _what([own[path]]), decimal(sizes[path])] for path in own]
        elif own:
            size = sum(sizes[path] for path in own)
            rows.append([str(near(place)), _what([*own.values()]), decimal(size)])
    for entry in entries:
        what = f"cache entry: {_STATES.get(entry.state, entry.state)}"
        rows.append([entry.source, what, decimal(entry.size)])
    if rows:
        print_grid(Grid(["where", "to remove", "size"], rows, text_columns=2))
    for (place, reason), trials in reasons.items():
        some = f" ({counted(trials, 'trial')})" if trials else ""
        print(f"Kept in {near(place)}{some}: {reason}.")


def _what(kinds: Sequence[Kind]) -> str:
    return ", ".join(
        _WHOLE.get(kind) or counted(count, _NOUNS[kind]) for kind, count in Counter(kinds).items()
    )


def _agrees(question: str) -> bool:
    if not sys.stdin or not sys.stdin.isatty():
        raise Refusal.of("--yes", "there is no terminal to ask on; give --yes to remove these")
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
