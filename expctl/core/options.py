"""The base of every options class, and the field types that they share."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


class Options(BaseModel):
    """A frozen group of config keys. The docstring under a field is that key's documentation."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )

    alternatives: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Pairs of keys that say one thing in two ways. Setting one clears an inherited other."""

    @model_validator(mode="after")
    def _one_of_each_pair(self) -> Self:
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        for first, second in self.alternatives:
            if {first, second} <= given:
                raise ValueError(f"give {first} or {second}, not both")
        return self


def _expand_home(path: str) -> str:
    if not path.startswith("~"):
        return path
    try:
        return str(Path(path).expanduser())
    except RuntimeError:
        return path


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


T = TypeVar("T")

FilePath = Annotated[str, Field(min_length=1), AfterValidator(_expand_home)]
"""A path as the user wrote it, with `~` expanded."""

Fraction = Annotated[float, Field(ge=0, lt=1)]

OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, of which a single item needs no brackets."""
