"""What BrainScript and NDL share: the config's variables, limits, and how mistakes are reported."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from expctl.importers.cntk.classic import VARIABLE, Value, as_number, undefined, without_comments
from expctl.importers.cntk.experiment.variables import Variables
from expctl.importers.cntk.library.leaves import READ_FILE
from expctl.importers.cntk.library.values import NO_EFFECT
from expctl.importers.cntk.network.terms import Const, Unsupported, Word
from expctl.importers.cntk.source import MAX_CHARACTERS, Place, Sources, Text

MAX_STEPS = 100_000
MAX_DEPTH = 3_000
_MAX_MATRIX = 1_000_000_000
_STRING_OR_VARIABLE = re.compile(
    r"""("[^"\n]*"|'[^'\n]*')|(?<![\w.$])(\$[A-Za-z_]\w*\$)(?![\w.$])"""
)


@dataclass
class Context:
    """The config around a network description."""

    key: Value
    """The builder's key, whose enclosing sections define the `$variables$`."""
    variables: Variables
    steps: int = 0
    depth: int = 0
    _numbers: dict[str, Const] = field(default_factory=dict)
    _noted: set[str] = field(default_factory=set)

    @property
    def sources(self) -> Sources:
        return self.key.home.sources

    def substituted(self, text: Text) -> Text:
        """A variable that is a number and a word by itself stays, to become an interpolation."""
        lines, length = [], 0
        for number, line in enumerate(without_comments(text).content.split("\n"), 1):
            code = line.partition("//")[0] if '"' not in line else line
            lines.append(self._line(line, text.place.below(number)) if "$" in code else line)
            length += len(lines[-1])
            if length > MAX_CHARACTERS:
                raise text.place.error("its variables expand to too much text")
        return Text("\n".join(lines), text.place)

    def _line(self, line: str, place: Place) -> str:
        kept = {match.start(2) for match in _STRING_OR_VARIABLE.finditer(line) if match[2]}
        room = MAX_CHARACTERS

        def substitute(match: re.Match[str]) -> str:
            nonlocal room
            value = self.key.variable(match[1])
            if value is None and line[match.end() : match.end() + 1] in ("/", "\\"):
                return match[1].lower()  # A folder: files are also sought beside the config.
            if value is None:
                raise place.error(undefined(match[1]))
            content = value.text(missing=None if match.start() in kept else str.lower)
            room -= len(content) + len(value.raw)
            if room < 0:
                raise place.error("its variables expand to too much text")
            number = as_number(content)
            if match.start() not in kept or number is None or number > 1e300:
                return content.replace("\n", " ")
            self._numbers[match[0]] = Const(number, Word(self.variables.reference(value)))
            return match[0]

        return VARIABLE.sub(substitute, line)

    def number(self, token: str) -> Const:
        """The value of a literal, or of a variable that `substituted` left."""
        number = as_number(token)
        if token not in self._numbers and (number is None or abs(number) > 1e300):
            raise Unsupported(f"{token} is not a usable number")
        return self._numbers.get(token) or Const(number)

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise Unsupported(f"the network takes more than {MAX_STEPS:,} steps to evaluate")
        if self.depth > MAX_DEPTH:
            raise Unsupported(f"calls nest more than {MAX_DEPTH:,} deep; is the recursion endless?")

    def note_arguments(self, place: Place, names: list[str]) -> None:
        for name in set(names).intersection(NO_EFFECT) - self._noted:
            self._noted.add(name)
            self.sources.note(place, f"{name}: no effect; it chooses among CNTK's kernels")

    def _read(self, name: str) -> str:
        path = self.sources.locate(name)
        if path is None:
            raise Unsupported(f"cannot find {name}")
        return self.sources.read(path, _MAX_MATRIX).content

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        limit, token = sys.getrecursionlimit(), READ_FILE.set(self._read)
        sys.setrecursionlimit(limit + 12 * MAX_DEPTH)
        try:
            with at(self.key.place, self.key.key):
                yield
        finally:
            sys.setrecursionlimit(limit)
            READ_FILE.reset(token)


@contextmanager
def at(place: Place, construct: str) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise place.error(f"{construct}: {error}") from None
    except RecursionError:
        raise place.error(f"{construct}: it nests too deeply") from None
