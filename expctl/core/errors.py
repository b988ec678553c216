"""The errors that users see. Anything else that escapes is a bug in expctl."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class ExpctlError(Exception):
    """Something that the user can mend. Shown as its message, with no traceback."""

    exit_status = 1


class MalformedData(ExpctlError):
    """A record or header of a data file is wrong. The message names the file and the place."""


class NeedsReaderKey(MalformedData):
    """A file cannot be read until a key of `reader`, which the message names, says how."""

    def __init__(self, message: str, key: str) -> None:
        super().__init__(message, key)
        self.key = key

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Problem:
    """One thing wrong with an experiment, by its dotted key."""

    key: str
    message: str


class Refusal(ExpctlError):
    """Problems found before any command ran."""

    exit_status = 2

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(self.problems)

    @classmethod
    def of(cls, key: str, message: str) -> "Refusal":
        return cls([Problem(key, message)])

    def __str__(self) -> str:
        return "\n".join(f"{problem.key}: {problem.message}" for problem in self.problems)


def suggestion(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """`; did you mean X?` for the choice nearest to a mistyped word, or nothing."""
    spellings = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=likeness)
    return f"; did you mean {spellings[nearest[0]]}?" if nearest else ""
