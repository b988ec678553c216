"""The text being imported: where each piece of it stands, and what the user is told about it."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from expctl.core.errors import Problem, Refusal

MAX_CHARACTERS = 1_000_000
MAX_FILES = 200

Syntax = Tree[Token]


@dataclass(frozen=True, order=True)
class Place:
    """A line of a file, or with line 0 a source that has no lines."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def below(self, line: int | None) -> "Place":
        """The place of a line, counted from 1, of a text that starts here."""
        return Place(self.file, self.line + (line or 1) - 1) if self.line else self

    def error(self, message: str) -> Refusal:
        return Refusal([Problem(str(self), message)])


@dataclass(frozen=True)
class Text:
    content: str
    place: Place

    def parse(self, grammar: str, language: str) -> Syntax:
        try:
            return _parser(grammar).parse(self.content)
        except UnexpectedInput as error:
            raise self.place.below(max(error.line, 1)).error(
                f"not valid {language}: {_unexpected(error)}"
            ) from None

    def place_of(self, syntax: Syntax | Token) -> Place:
        line = syntax.line if isinstance(syntax, Token) else getattr(syntax.meta, "line", 1)
        return self.place.below(line)

    def part(self, syntax: Syntax) -> "Text":
        content = self.content[syntax.meta.start_pos : syntax.meta.end_pos]
        return Text(content, self.place_of(syntax))


@cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr", propagate_positions=True, maybe_placeholders=False)


def _unexpected(error: UnexpectedInput) -> str:
    if isinstance(error, UnexpectedCharacters):
        return "a quote is not closed" if error.char == '"' else f"unexpected {error.char!r}"
    if isinstance(error, UnexpectedToken) and error.token.type != "$END":
        return f"unexpected {str(error.token)[:40]!r}"
    return "it ends early; is a bracket not closed?"


@dataclass
class Sources:
    """Finds the files that a config names, and collects remarks on all of them."""

    folder: Path
    """The folder of the config."""
    directory: Path = Path()
    """CNTK's working directory."""
    notes: dict[tuple[Place, str], None] = field(default_factory=dict)
    opened: int = 0
    refused: list[Problem] = field(default_factory=list)
    """What an earlier attempt could not convert."""

    def note(self, place: Place, message: str) -> None:
        self.notes[place, message] = None

    def locate(self, name: str) -> Path | None:
        """A file by the working directory, as CNTK finds it, or else by the config's folder."""
        path = Path(name.replace("\\", "/"))
        return next((p for p in (self.directory / path, self.folder / path) if _is_file(p)), None)

    def include(self, name: str, place: Place) -> Text:
        """The text of a file that is part of the config, which may have moved along with it."""
        path = self.locate(name) or self.locate(str(Path(place.file).parent / name))
        if path is None:
            path = self.locate(str(self.folder / name.replace("\\", "/").rpartition("/")[2]))
            if path is None:
                raise place.error(f"cannot find {name}")
            self.note(place, f"{name} is not there; read {path.name} beside the config instead")
        return self.read(path)

    def read(self, path: Path, limit: int = MAX_CHARACTERS) -> Text:
        place = Place(str(path))
        self.opened += 1
        if self.opened > MAX_FILES:
            raise place.error(f"more than {MAX_FILES} files are included; does one include itself?")
        try:
            with path.open(encoding="utf-8-sig") as file:
                content = file.read(limit + 1)
        except OSError as error:
            raise place.error(f"cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise place.error("is not UTF-8 text; save it as UTF-8") from None
        if len(content) > limit:
            raise place.error(f"is longer than {limit:,} characters")
        return Text(content, Place(str(path), 1))


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
