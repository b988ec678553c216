"""What a command gives back, until the runner writes it into results.json."""

from dataclasses import asdict, dataclass, fields
from typing import Protocol

from expctl.runs.monitor import Result


class ActionResult(Protocol):
    """The result of any action."""

    def as_json(self) -> Result:
        """What results.json holds beside `command` and `action`."""


@dataclass(frozen=True)
class ResultFields:
    """A result whose fields are its JSON. One that keeps a default of None is left out."""

    def as_json(self) -> Result:
        optional = {field.name for field in fields(self) if field.default is None}
        given = asdict(self).items()
        return {key: value for key, value in given if value is not None or key not in optional}


@dataclass(frozen=True)
class WrittenFiles(ResultFields):
    """The result of a command that wrote files from a model."""

    model: str | None
    """The model's file; None for a fresh `network`."""
    files: list[str]


@dataclass(frozen=True)
class ChangedModel(WrittenFiles):
    """The result of a command that saved its model with changes."""

    parameters: int
