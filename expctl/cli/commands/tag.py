"""`expctl tag RUN ...`: show or change the tags and the note of a run or a sweep."""

from contextlib import suppress
from pathlib import Path

from expctl.cli.arguments import TagArguments
from expctl.cli.stored_runs import named_run, report_of
from expctl.core.errors import ExpctlError, Refusal
from expctl.runs.records.folder import REPORT, is_live
from expctl.runs.records.notes import Notes, change_notes, own_notes, parse_tags, read_notes
from expctl.runs.records.trials import is_sweep, sweep_of
from expctl.runs.report.writing import write_report


def main(arguments: TagArguments) -> int:
    folder = Path(arguments.folder).expanduser()
    if not is_sweep(folder):
        named_run(folder)
    for word in arguments.tags:
        if "/" in word and Path(word[:255]).is_dir():
            raise Refusal.of(word, "is a folder, not a tag; tag one run at a time")
    more, without = Notes(parse_tags(arguments.tags), arguments.note), parse_tags(arguments.remove)
    _refuse_absent(folder, without)
    change_notes(folder, more, without)
    if (more or without) and (folder / REPORT).is_file() and not is_live(folder):
        with suppress(ExpctlError):  # A model that needs a plugin, say: the old report stays.
            write_report(folder / REPORT, report_of(folder))
    notes = read_notes(folder)
    print(f"tags: {', '.join(notes.tags) or '(none)'}\nnote: {notes.note or '(none)'}")
    return 0


def _refuse_absent(folder: Path, tags: list[str]) -> None:
    own, shown = ({tag.lower() for tag in read(folder).tags} for read in (own_notes, read_notes))
    for tag in tags:
        if tag.lower() not in shown:
            raise Refusal.of("--remove", f"{folder} has no tag {tag}")
        if tag.lower() not in own:
            raise Refusal.of("--remove", f"{tag} is a tag of the sweep, {sweep_of(folder)}")
