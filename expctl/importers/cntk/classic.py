"""CNTK's classic config syntax: `key = value`, nested sections, `$variables$` and includes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from lark import Token

from expctl.core.errors import Refusal
from expctl.importers.cntk.source import MAX_CHARACTERS, Place, Sources, Syntax, Text

MAX_DEPTH = 40
MAX_ITEMS = 10_000

# A value stays text until it is asked for, since it may be a section, BrainScript or a path.
GRAMMAR = r"""
start: (entry | _END)*
entry: TEXT ("=" (group | plain)? | group)?
plain: (TEXT | QUOTED) (TEXT | QUOTED | group | "=")*
group: "[" _inner* "]" | "{" _inner* "}" | "(" _inner* ")"
_inner: TEXT | QUOTED | group | _END | "="
TEXT: /[^\s=\[\]{}()";,][^\n=\[\]{}()";,]*/
QUOTED: /"[^"]*"/
_END: /[\n;,]/
%ignore /[^\S\n]+/
"""
LANGUAGE = "CNTK config syntax"
VARIABLE = re.compile(r"\$([A-Za-z_][\w.-]*)\$")
_COMMENT = re.compile(r'("[^"\n]*")|(?<!\S)#.*')
_OPENS = ("[", "{")
"""How a section begins."""
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}

T = TypeVar("T")


def without_comments(text: Text) -> Text:
    return Text(_COMMENT.sub(lambda match: match[1] or "", text.content), text.place)


def as_number(text: str) -> int | float | None:
    """A number as CNTK reads it, whole where it can be. `1#INF` is infinity."""
    if re.fullmatch(r"1\.?#inf", text.strip(), re.IGNORECASE):
        return math.inf
    if not re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", text.strip()):
        return None
    number = float(text)
    return int(number) if abs(number) < 2**53 and number.is_integer() else number


@dataclass(eq=False)
class Value:
    """What one key is set to. A section that is given again is extended, so it has many texts."""

    key: str
    texts: list[Text]
    home: Section
    used: bool = False
    parts: list[dict[str, Value]] | None = None
    """The entries of the value's sections, once they have been asked for."""

    @property
    def place(self) -> Place:
        return self.texts[-1].place

    @property
    def raw(self) -> str:
        """The value as written, less quotes."""
        content = self.texts[-1].content.strip()
        return content if content.startswith(_OPENS) else content.replace('"', "")

    def error(self, message: str) -> Refusal:
        return self.place.error(f"{self.key}: {message}")

    def note(self, message: str) -> None:
        self.home.sources.note(self.place, f"{self.key}: {message}")

    def variable(self, name: str) -> Value | None:
        """CNTK substitutes from the top level down, so the outermost definition counts."""
        for section in reversed(self.home.lineage()):
            found = section.entries.get(name.lower())
            if found and found.raw.lower() != f"${name.lower()}$":
                found.used = True
                return found
        return None

    def text(self, missing: Callable[[str], str] | None = None) -> str:
        """The value with its variables substituted; `missing` stands in for undefined ones."""
        text, room = self.raw, MAX_CHARACTERS

        def substitute(match: re.Match[str]) -> str:
            nonlocal room
            found = self.variable(match[1])
            if found:
                content = found.raw
            elif missing:
                content = missing(match[1])
            else:
                raise self.error(undefined(match[1]))
            room -= len(content) + 10
            if room < 0:
                raise self.error("its variables expand to too much text")
            return content

        for _ in range(MAX_DEPTH):
            text, count = VARIABLE.subn(substitute, text)
            if not count:
                return text.strip()
        raise self.error("its variables refer to each other in a circle")

    def number(self) -> int | float:
        number = as_number(self.text())
        if number is None:
            raise self.error(f"{self.text()!r} is not a number")
        return number

    def integer(self) -> int:
        number = self.number()
        if not isinstance(number, int):
            raise self.error(f"{self.text()!r} is not a whole number")
        return number

    def flag(self) -> bool:
        return self.choice(_FLAGS)

    def choice(self, choices: Mapping[str, T]) -> T:
        for spelling, meaning in choices.items():
            if spelling.lower() == self.text().lower():
                return meaning
        raise self.error(f"{self.text()} cannot be converted; known are {', '.join(choices)}")

    def items(self) -> list[str]:
        """The elements of `a:b*3` or `(a, b)`."""
        items: list[str] = []
        for item in re.split(r"[:,\n]", self.text().strip("(){}[]")):
            word, star, times = item.partition("*")
            count = as_number(times) if star else 1
            if not isinstance(count, int) or not 0 < count <= MAX_ITEMS - len(items):
                raise self.error(
                    f"{item.strip()!r} is not an item repeated up to {MAX_ITEMS:,} times"
                )
            if word.strip():
                items += [word.strip()] * count
        return items

    def numbers(self) -> list[int | float]:
        numbers = [as_number(item) for item in self.items()]
        if not numbers or None in numbers:
            raise self.error(f"{self.text()!r} is not a list of numbers")
        return [number for number in numbers if number is not None]

    def meant(self) -> Value:
        """The value itself, or the one that it names if it is nothing but a variable."""
        value = self
        for _ in range(MAX_DEPTH):
            match = VARIABLE.fullmatch(value.raw)
            named = value.variable(match[1]) if match else None
            if named is None:
                break
            value = named
        return value

    @property
    def is_section(self) -> bool:
        return self.meant().raw.startswith(_OPENS)

    def sections(self, parent: Section) -> list[Section]:
        """One section, or each of `({...} : {...})`. Keys that they lack are sought in `parent`."""
        value = self.meant()
        if value.parts is None:
            groups = [value.texts] if value.is_section else value._listed()
            value.parts = []
            for texts in groups:
                section = Section(value.key, value.place, parent.sources, value.home)
                for text in texts:
                    section.extend(Text(text.content[1:-1], text.place))
                value.parts.append(section.entries)
        return [Section(self.key, value.place, parent.sources, parent, e) for e in value.parts]

    def _listed(self) -> list[list[Text]]:
        last = self.texts[-1]
        if last.content.startswith("("):
            text = Text(f"_={last.content}", last.place)
            (entry,) = text.parse(GRAMMAR, LANGUAGE).children
            assert not isinstance(entry, Token) and not isinstance(entry.children[1], Token)
            parts = entry.children[1].children
            if all(part.strip() == ":" for part in parts if isinstance(part, Token)):
                return [[text.part(part)] for part in parts if not isinstance(part, Token)]
        raise self.error("must be a section in [ ] or { }")


@dataclass(eq=False)
class Section:
    """Keys, in any letter case, with their values."""

    name: str
    place: Place
    sources: Sources
    parent: Section | None = None
    entries: dict[str, Value] = field(default_factory=dict)

    def error(self, message: str) -> Refusal:
        return self.place.error(f"{self.name}: {message}")

    def note(self, message: str, name: str | None = None) -> None:
        self.sources.note(self.place, f"{name or self.name}: {message}")

    def lineage(self) -> list[Section]:
        return [self, *(self.parent.lineage() if self.parent else [])]

    def own(self, key: str) -> Value | None:
        """The value of a key in this very section, if it has one. It counts as used."""
        value = self.entries.get(key.lower())
        if value is None:
            return None
        value.used = True
        return value if value.raw not in ("", "default") else None

    def find(self, key: str) -> Value | None:
        """The value of a key here, or else in the nearest enclosing section that has it."""
        holder = next((s for s in self.lineage() if key.lower() in s.entries), None)
        return holder.own(key) if holder else None

    def need(self, key: str) -> Value:
        value = self.find(key)
        if value is None:
            raise self.place.error(f"{self.name} needs a value for {key}")
        return value

    def flag(self, key: str, default: bool) -> bool:
        value = self.find(key)
        return value.flag() if value else default

    def section(self, key: str) -> Section | None:
        value = self.find(key)
        return value.sections(self)[0] if value and value.is_section else None

    def need_section(self, key: str) -> Section:
        section = self.section(key)
        if section is None:
            raise self.place.error(f"{self.name} needs a section {key} = [ ... ]")
        return section

    def children(self) -> Iterator[Section]:
        for value in self.entries.values():
            if value.is_section:
                yield value.sections(self)[0]

    def extend(self, text: Text, included: set[str] | None = None) -> None:
        included = set() if included is None else included
        text = without_comments(text)
        for entry in text.parse(GRAMMAR, LANGUAGE).children:
            assert not isinstance(entry, Token)
            value = self._value(text, entry)
            if value.key.lower() in ("include", "configfile"):
                for name in value.text().split("+"):
                    if name not in included:
                        included.add(name)
                        self.extend(self.sources.include(name, value.place), included)
                continue
            if earlier := self.entries.get(value.key.lower()):
                value.key = earlier.key
                if earlier.raw.startswith(_OPENS) and value.raw.startswith(_OPENS):
                    value.texts[:0] = earlier.texts
            self.entries[value.key.lower()] = value

    def _value(self, text: Text, entry: Syntax) -> Value:
        key, *given = entry.children
        if given and not isinstance(given[0], Token):
            content = text.part(given[0])
        else:
            bare = "=" not in text.part(entry).content
            content = Text("true" if bare else "", text.place_of(entry))
        return Value(str(key).strip(), [content], self)


def undefined(name: str) -> str:
    return f"${name}$ is not defined; add {name}=... to the command line, as for CNTK"


def read_config(path: Path, overrides: Sequence[str]) -> Section:
    """A config file, followed by `name=value` words as on CNTK's command line."""
    sources = Sources(path.parent)
    config = Section("the config", Place(str(path)), sources)
    included = {path.name}
    config.extend(sources.read(path), included)
    for override in overrides:
        config.extend(Text(override, Place("command line")), included)
    return config
