"""The `reader.split` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, StrictInt, StrictStr, model_validator

from expctl.core.options import Options
from expctl.data.keys import one_error

DEFAULT_SEED = 1
MAX_FOLDS = 1000

_Name = Annotated[StrictInt, Field(ge=0)] | Annotated[StrictStr, Field(min_length=1)]
SplitColumn = Annotated[_Name, one_error("a name, or a column's position from 0")]


class SplitOptions(Options):
    """Which records fall to which data set of `holdout`."""

    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """Decides the split. Default: that of the model's own training on this file, or else 1."""
    stratify: SplitColumn | None = None
    """A categorical stream or a column, whose classes have the same shares in every data set."""
    group: SplitColumn | None = None
    """A column whose records with one value stay in one data set and one fold."""
    time: Annotated[_Name | Literal[True], one_error("a column, or true for file order")] | None = (
        None
    )
    """A column of dates or numbers, or true for file order. `train` is earliest, `test` latest."""
    gap: NonNegativeInt = 0
    """With `time`: so many records are left out before each later data set."""
    column: SplitColumn | None = None
    """A column that names each record's data set, in place of `holdout`; with `folds`, its fold."""
    folds: int | None = Field(default=None, ge=2, le=MAX_FOLDS)
    """Cross-validate: run once for each of so many folds, which takes the place of `test`."""
    fold: NonNegativeInt | None = None
    """Run only this one of the `folds`, from 0."""

    @model_validator(mode="before")
    @classmethod
    def _false_is_no_time(cls, keys: object) -> object:
        return (
            keys | {"time": None} if isinstance(keys, dict) and keys.get("time") is False else keys
        )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.gap and self.time is None:
            raise ValueError("gap is for a split by time; name its column in time")
        if self.fold is not None and self.fold >= (self.folds or 0):
            raise ValueError(
                f"fold counts from 0, so the last of {self.folds} is {self.folds - 1}"
                if self.folds
                else "fold needs folds, which says how many there are"
            )
        for key in ("time", "column"):
            if self.stratify is not None and getattr(self, key) is not None:
                raise ValueError(
                    f"{key} leaves nothing for stratify to choose; add reader.split.stratify=null, "
                    f"or reader.split.{key}=null for a random split"
                )
        if self.column is not None and self.time is not None and (self.gap or self.folds):
            idle, unset = ("gap", 0) if self.gap else ("time", "null")
            remedy = f"add reader.split.{idle}={unset}, or reader.split.column=null"
            raise ValueError(f"column leaves nothing for {idle} to choose; {remedy}")
        return self

    @property
    def names_data_sets(self) -> bool:
        """Whether only the file says which data sets it holds."""
        return self.column is not None and self.folds is None

    @property
    def reserved(self) -> tuple[str | int, ...]:
        """The columns that are no part of `rest`."""
        return tuple(name for name in (self.group, self.column) if name is not None)
