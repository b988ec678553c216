"""The keys of an experiment, assembled from the options classes of its components."""

from collections.abc import Iterator, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeGuard, Union, get_args, get_origin

from pydantic import BeforeValidator, Field, JsonValue, PlainValidator

from expctl.config.sweep_options import SweepOptions
from expctl.core.options import FilePath, Options
from expctl.core.settings import Settings
from expctl.data.options import ReaderOptions
from expctl.graph.options import NetworkOptions
from expctl.training.options import SgdOptions

SECTIONS: dict[str, type[Options]] = {
    "reader": ReaderOptions,
    "network": NetworkOptions,
    "sgd": SgdOptions,
}
DEFAULT_MODEL_PATH = "${run_dir}/model.safetensors"


def _names(written: Any) -> Any:
    if isinstance(written, str):
        return [name.strip() for name in written.split(":")]
    return written


Names = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(_names, json_schema_input_type=str | list[str]),
]
"""A list of names, which may also be written `a:b`."""


class TopLevelKeys(Settings):
    """The top-level keys that no block can set."""

    command: Names = ("train",)
    """The blocks or actions to run, in order: `[train, test]`, or `train:test`."""
    vars: dict[str, JsonValue] = {}
    """Free values, for interpolation: `${vars.hidden}`."""
    sweep: SweepOptions | None = None
    """Many trials of the experiment."""


class ModelKey(Options):
    """The key that names a block's model."""

    model_path: FilePath | None = DEFAULT_MODEL_PATH
    """The model to train or use. `best:<command>` is that command's best; null builds `network`."""


class Sections(ModelKey):
    """What a block inherits from the top level."""

    reader: ReaderOptions = ReaderOptions()
    """What data to read."""
    network: NetworkOptions = NetworkOptions()
    """What to compute."""
    sgd: SgdOptions = SgdOptions()
    """How to train."""


class ActionKey(Options):
    """The key that names a block's actions."""

    action: Names
    """The action, or several to run in order. Default: the block's name."""


class Block(Sections, ActionKey):
    """A command block, without its actions' own keys."""


class Experiment(Sections, TopLevelKeys):
    """Every top-level key that is not a command block."""


def is_options(kind: Any) -> TypeGuard[type[Options]]:
    return isinstance(kind, type) and get_origin(kind) is None and issubclass(kind, Options)


def variants(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation allows."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        plain = [a.json_schema_input_type for a in arguments if isinstance(a, PlainValidator)]
        yield from variants(plain[0] if plain else arguments[0])
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from variants(argument)
    elif annotation is not NoneType:
        yield annotation


@cache
def _member(kind: Any, key: str) -> tuple[Any, ...]:
    if is_options(kind):
        if field := kind.model_fields.get(key):
            return tuple(variants(field.rebuild_annotation()))
        return (Block,) if kind is Experiment else ()
    if get_origin(kind) is dict:
        return tuple(variants(get_args(kind)[1]))
    if get_origin(kind) in (tuple, list) and key.isdecimal():
        return tuple(variants(get_args(kind)[0]))
    return ()


def kinds_at(path: Sequence[str], root: Any = Experiment) -> tuple[Any, ...]:
    """The types that the schema allows at a path; none if it does not know the path."""
    kinds: tuple[Any, ...] = (root,)
    for key in path:
        kinds = tuple(member for kind in kinds for member in _member(kind, key))
    return kinds


def classes_at(path: Sequence[str], root: Any = Experiment) -> list[type[Options]]:
    return [kind for kind in kinds_at(path, root) if is_options(kind)]
