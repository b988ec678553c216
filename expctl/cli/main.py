"""The `expctl` command: picks the subcommand, and turns errors into messages and exit statuses."""

import importlib
import io
import keyword
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from expctl.cli.arguments import SUBCOMMANDS, split_subcommand
from expctl.cli.flags import Arguments, WithPlugins
from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.files import YAML_SUFFIXES
from expctl.core.memory import explained_memory_limit
from expctl.core.plugins import naming_plugins, plugin_hashes
from expctl.core.signals import Interrupted
from expctl.core.wording import counted
from expctl.parallel.communicator import Communicator
from expctl.parallel.launcher import join, launched_as
from expctl.runs.display.log import early_warnings

_SHOWN_PROBLEMS = 50
_KEY_COLUMN = 40


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explained_memory_limit(), early_warnings(), naming_plugins():
            status = _dispatch(_parsed(words)) if launched_as() is None else _on_a_rank(words)
        sys.stdout.flush()
    except Refusal as refusal:
        print(describe(refusal, _subject(words)), file=sys.stderr)
        return refusal.exit_status
    except (ExpctlError, Interrupted) as error:
        print(f"expctl: {error}", file=sys.stderr)
        return error.exit_status
    except MemoryError as error:
        print(f"expctl: there is not enough memory. {error}".strip(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"expctl: {place}{error.strerror or error}", file=sys.stderr)
        return 1
    return status


def _on_a_rank(words: list[str]) -> int:
    """Rank 0 reads the command line, reports and gives the status. The others follow its orders."""
    ranks = join()
    if not ranks.is_main:
        if (files := ranks.broadcast(None)) is not None:
            with suppress(ExpctlError):
                _share_plugins(ranks, files)
                from expctl.launch import follow

                follow(ranks)
        return 0
    files = None
    try:
        arguments = _parsed(words)
        files = plugin_hashes()
    finally:
        ranks.broadcast(files)
    _share_plugins(ranks, files)
    try:
        return _dispatch(arguments)
    finally:
        ranks.broadcast(None)


def _share_plugins(ranks: Communicator, files: dict[str, str]) -> None:
    """Load rank 0's plugin files on every rank, or refuse on all."""
    if not files:
        return
    from expctl.plugin_files import load_as_before

    problems: tuple[Problem, ...] = ()
    try:
        load_as_before(files)
    except Refusal as refusal:
        problems = refusal.problems
    if found := [problem for own in ranks.gather_all(problems) for problem in own]:
        raise Refusal(found)


def _parsed(words: list[str]) -> Arguments:
    """The command line's arguments, with its plugins loaded."""
    kind, words = split_subcommand(words)
    arguments = kind.parse(words)
    for path in arguments.plugins if isinstance(arguments, WithPlugins) else ():
        from expctl.plugin_files import load_plugin

        load_plugin(path)
    return arguments


def _dispatch(arguments: Arguments) -> int:
    """Run a subcommand. Only that one is imported, so that quick ones stay quick."""
    name = arguments.subcommand or "run"
    module = importlib.import_module(f"expctl.cli.commands.{name}{'_' * keyword.iskeyword(name)}")
    status: int = module.main(arguments)
    return status


def _subject(words: list[str]) -> str:
    """What a refusal is said to be about; nothing where no experiment is at fault."""
    if words[:1] in (["import"], ["init"]) or {"-h", "--help"} & {*words}:
        return ""
    files = (word for word in words if word.lower().endswith(YAML_SUFFIXES) and "=" not in word)
    return next(files, "The experiment" if words[:1] == ["check"] or not _is_tool(words) else "")


def _is_tool(words: list[str]) -> bool:
    return bool(words) and words[0] in SUBCOMMANDS


def describe(refusal: Refusal, subject: str) -> str:
    """All problems in one table."""
    problems = refusal.problems
    shown = problems[:_SHOWN_PROBLEMS]
    if len(problems) == 1 and (not subject or problems[0].key.startswith((subject, "--plugin"))):
        return f"expctl: {refusal}"
    width = max((len(p.key) for p in shown if len(p.key) <= _KEY_COLUMN), default=0)
    count = counted(len(problems), "problem")
    lines = [f"{subject} has {count}" if subject else f"expctl: {count}"]
    lines += [f"  {problem.key:<{width}}  {problem.message}" for problem in shown]
    if len(problems) > len(shown):
        lines.append(f"  and {len(problems) - len(shown)} more")
    return "\n".join(lines)
