"""`$variables$` become `vars`, and the values that use them interpolations."""

import math
import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from expctl.importers.cntk.classic import VARIABLE, Value, as_number
from expctl.importers.cntk.network.names import Names

MISSING = "???"
_REFERENCE = re.compile(r"(?<!\\)\$\{vars\.(\w+)\}")
_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z]:[/\\]|-$")
_MODEL_FILE = re.compile(
    r"(.*?)(?:\.(?:dnn|model|cmf|safetensors))?(?:\.(\d+))?", re.IGNORECASE | re.DOTALL
)


class Variables:
    def __init__(self, directory: Value | None = None) -> None:
        """`directory` is CNTK's `currentDirectory`, to which relative paths are relative."""
        self.values: dict[str, Any] = {}
        self._directory = directory
        self._names = Names()
        self._known: dict[Value | str, str] = {}

    def reference(self, variable: Value) -> str:
        if variable not in self._known:
            text = variable.text(missing=lambda _: "?")
            number = as_number(text)
            alone = VARIABLE.fullmatch(variable.raw)
            plain = number is not None and math.isfinite(number) and not alone
            written = number if plain else self.interpolated(variable, is_text=not alone)
            self._known[variable] = self._names.claim(variable.key)
            self.values[self._known[variable]] = written
        return f"${{vars.{self._known[variable]}}}"

    def required(self, name: str) -> str:
        """A variable that CNTK's command line would have given becomes one that ours must give."""
        if name.lower() not in self._known:
            self._known[name.lower()] = self._names.claim(name)
            self.values[self._known[name.lower()]] = MISSING
        return f"${{vars.{self._known[name.lower()]}}}"

    def interpolated(self, value: Value, *, is_text: bool = True) -> str:
        """The value with its variables as interpolations.

        In text, a variable such as `007` is written out, since its number would be `7`.
        """
        value.text(missing=lambda _: "?")  # Refuses circles and runaway growth.

        def substitute(match: re.Match[str]) -> str:
            found = value.variable(match[1])
            if found is None:
                return self.required(match[1])
            text = found.text(missing=lambda _: "?")
            respelled = (number := as_number(text)) is not None and str(number) != text
            return text if is_text and respelled else self.reference(found)

        return VARIABLE.sub(substitute, literal(value.raw.replace("\\", "/")))

    def path(self, value: Value) -> str:
        path = self.interpolated(value)
        if self._directory and not _ABSOLUTE.match(value.text(missing=lambda _: "/")):
            return f"{self.interpolated(self._directory)}/{path}"
        return path

    def model_path(self, value: Value) -> str:
        """`x.dnn` becomes `x.safetensors`, and CNTK's epoch file `x.dnn.3` ours."""
        path = self.path(value)
        while (last := _ending(path)) and self.values[last[1]] != MISSING:
            path = path[: last.start()] + str(self.values[last[1]]) + path[last.end() :]
        match = _MODEL_FILE.fullmatch(path)
        assert match
        return f"{match[1]}{f'.epoch{match[2]}' if match[2] else ''}.safetensors"

    def number(self, value: Value) -> Any:
        number = value.number()
        if VARIABLE.fullmatch(value.raw) and math.isfinite(number):
            return self.interpolated(value, is_text=False)
        return number

    def schedule(self, value: Value) -> Any:
        numbers = value.numbers()
        if len(numbers) == 1 and as_number(value.text()) is not None:
            return self.number(value)
        if re.fullmatch(r"[\d\s.*eE+-]+(:[\d\s.*eE+-]+)*", value.text()):
            return re.sub(r"\s", "", self.interpolated(value, is_text=False))
        return schedule_of(numbers)

    def resolved(self, written: Any) -> Any:
        """What was written, with the variables filled in, to be checked."""
        if isinstance(written, Mapping):
            return {key: self.resolved(item) for key, item in written.items()}
        if isinstance(written, list):
            return [self.resolved(item) for item in written]
        if not isinstance(written, str):
            return written
        if alone := _REFERENCE.fullmatch(written):
            return self.resolved(self.values.get(alone[1], written))
        return _REFERENCE.sub(lambda m: str(self.resolved(self.values.get(m[1], ""))), written)

    def needed_by(self, text: str) -> dict[str, Any]:
        """The variables that a text refers to, and those that they do."""
        needed = _REFERENCE.findall(text)
        for name in needed:
            needed += set(_REFERENCE.findall(str(self.values.get(name)))).difference(needed)
        return {name: value for name, value in self.values.items() if name in needed}


def _ending(path: str) -> re.Match[str] | None:
    """The last variable in a path's file name."""
    return next(
        (m for m in reversed([*_REFERENCE.finditer(path)]) if "/" not in path[m.end() :]), None
    )


def schedule_of(numbers: list[float]) -> Any:
    runs = [(number, len(list(run))) for number, run in groupby(numbers)]
    text = ":".join(f"{number}*{count}" if count > 1 else f"{number}" for number, count in runs)
    return numbers[0] if len(numbers) == 1 else text


def literal(text: str) -> str:
    """Text in which nothing is interpolated."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
