"""How a class of arguments declares its flags, and the parser that follows from them.

A field is annotated with a `Flag` or an `Operand`, and its type says the rest: a `bool` is a
switch, a `Literal` lists the choices, a `list` takes any number of values, and `None` or a
default lets it be left out.
"""

import argparse
import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)


@dataclass(frozen=True)
class Flag:
    """An argument that is given by name."""

    spellings: str
    """The flag's spellings, parted by spaces, as in `-o --output`."""
    help: str | None = None
    metavar: str | None = None
    """What stands for the value in the help."""
    alone: str | None = None
    """The value when none follows the flag. Without this, one must."""
    convert: Callable[[str], object] | None = None
    """Makes the value from its text, or raises `ValueError`. Default: the field's type."""


@dataclass(frozen=True)
class Operand:
    """An argument that is given by its place."""

    help: str | None = None
    metavar: str | None = None
    at_least_one: bool = False
    """Whether a list may not be empty."""
    completes: Literal["experiment", "keys of a run"] | None = None
    """What the shell offers. Default: the choices, or else paths."""


@dataclass(frozen=True)
class Argument:
    """One field of a class of arguments."""

    name: str
    form: Flag | Operand
    value_type: type
    choices: tuple[str, ...]
    is_list: bool
    default: object
    """`MISSING` if the argument must be given."""

    @classmethod
    def of(cls, name: str, annotation: Any, default: object) -> Self:
        kind, form = get_args(annotation)
        if get_origin(kind) in (Union, UnionType):
            (kind,), default = {*get_args(kind)} - {NoneType}, None
        if is_list := get_origin(kind) is list:
            (kind,), default = get_args(kind), []
        if get_origin(kind) is Literal:
            return cls(name, form, str, get_args(kind), is_list, default)
        return cls(name, form, kind, (), is_list, default)

    @property
    def spellings(self) -> list[str]:
        return self.form.spellings.split() if isinstance(self.form, Flag) else []

    @property
    def takes_value(self) -> bool:
        return self.value_type is not bool

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        form = self.form
        if not self.takes_value:
            parser.add_argument(
                *self.spellings, dest=self.name, action="store_true", help=form.help
            )
            return
        keys: dict[str, Any] = {
            "help": form.help,
            "metavar": form.metavar,
            "choices": self.choices or None,
            "type": self.value_type,
        }
        if self.default is not MISSING:
            keys["default"] = self.default
        if isinstance(form, Flag):
            keys["type"] = form.convert or self.value_type
            keys |= {"action": "append"} if self.is_list else {}
            keys |= {"nargs": "?", "const": form.alone} if form.alone else {}
            parser.add_argument(*self.spellings, dest=self.name, **keys)
        elif self.is_list:
            parser.add_argument(self.name, nargs="+" if form.at_least_one else "*", **keys)
        else:
            parser.add_argument(self.name, nargs="?" if "default" in keys else None, **keys)


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """What was typed for one subcommand. A subclass's docstring opens its `--help`."""

    subcommand: ClassVar[str] = ""
    summary: ClassVar[str] = ""
    """The subcommand's line in `expctl --help`."""
    usage: ClassVar[str | None] = None
    """Replaces the line that argparse would make of the flags."""
    epilog: ClassVar[str | None] = None

    @classmethod
    def declared(cls) -> list[Argument]:
        hints = get_type_hints(cls, include_extras=True)
        return [Argument.of(field.name, hints[field.name], field.default) for field in fields(cls)]

    @classmethod
    def parser(cls) -> argparse.ArgumentParser:
        arguments = sorted(cls.declared(), key=lambda argument: argument.name != "help")
        own_help = any(argument.name == "help" for argument in arguments)
        parser = argparse.ArgumentParser(
            prog=f"expctl {cls.subcommand}".rstrip(),
            usage=cls.usage,
            description=inspect.getdoc(cls),
            epilog=cls.epilog,
            add_help=not own_help,
            allow_abbrev=bool(cls.subcommand),
        )
        for argument in arguments:
            argument.add_to(parser)
        return parser

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        """Exits with argparse's message if the words do not fit."""
        return cls(**vars(cls.parser().parse_intermixed_args(words)))


@dataclass(frozen=True, kw_only=True)
class WithPlugins(Arguments):
    """The arguments of a subcommand that reads experiments or models, and so may need plugins."""

    plugins: Annotated[
        list[str],
        Flag("--plugin", "a Python file with ops, formats or actions of your own", metavar="FILE"),
    ]
