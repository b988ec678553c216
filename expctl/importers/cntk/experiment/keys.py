"""A mapping of our keys that remembers which of CNTK's each came from."""

from collections.abc import Callable, Mapping
from typing import Any

from expctl.config.validation import validate
from expctl.core.errors import Problem, Refusal
from expctl.core.options import Options
from expctl.importers.cntk.classic import Section, Value
from expctl.importers.cntk.experiment.variables import Variables
from expctl.importers.cntk.source import Place

Conversion = Callable[[Value], Any]


class Keys(dict[str, Any]):
    def __init__(self, section: Section, variables: Variables) -> None:
        super().__init__()
        self.section, self.variables = section, variables
        self._origins: dict[str, Value] = {}

    def take(
        self, names: Mapping[str, str], convert: Conversion, source: Section | None = None
    ) -> None:
        """For each of CNTK's keys that is set, set ours, unless the conversion gives None."""
        for theirs, ours in names.items():
            value = (source or self.section).find(theirs)
            if value and ours in self._origins:
                raise value.error(f"give it or {self._origins[ours].key}, not both")
            if value and (converted := convert(value)) is not None:
                self[ours], self._origins[ours] = converted, value

    def numbers(self, **names: str) -> None:
        self.take(names, self.variables.number)

    def schedules(self, **names: str) -> None:
        self.take(names, self.variables.schedule)

    def paths(self, **names: str) -> None:
        self.take(names, self.variables.path)

    def flags(self, **names: str) -> None:
        self.take(names, Value.flag)

    def nonzero(self, **names: str) -> None:
        """Leaves out a 0, which is our default too, unless a variable gives it."""

        def convert(value: Value) -> Any:
            return self.variables.number(value) if value.number() or "$" in value.raw else None

        self.take(names, convert)

    def minibatch_logging(self) -> None:
        trace_level = self.section.find("traceLevel")
        if trace_level and trace_level.number() > 0:
            self.numbers(numMBsToShowResult="log_every", firstMBsToShowResult="log_first")

    def refuse(self, reason: str, **harmless: str | None) -> None:
        """Keys that have an effect in CNTK and no counterpart, each with its harmless value."""
        for key, allowed in harmless.items():
            value = self.section.find(key)
            if value and not _is(value, allowed):
                raise value.error(f"cannot be converted; {reason}")

    def check(self, options: type[Options]) -> None:
        faults = validate(options, self.variables.resolved(self))[1]
        if faults:
            raise Refusal(self._problem(fault.path, fault.message) for fault in faults)

    def _problem(self, path: tuple[str, ...], message: str) -> Problem:
        inner = self.get(path[0]) if path else None
        if isinstance(inner, Keys):
            return inner._problem(path[1:], message)
        origin = self._origins.get(path[0]) if path else None
        place: Place = origin.place if origin else self.section.place
        name = origin.key if origin else self.section.name
        return Problem(str(place), f"{name}: as {'.'.join(path) or 'converted'}, {message}")


def _is(value: Value, allowed: str | None) -> bool:
    if allowed in ("true", "false"):
        return value.flag() == (allowed == "true")
    if allowed is not None and allowed.lstrip("-").isdigit():
        return set(value.numbers()) == {int(allowed)}
    return value.text().lower() == allowed
