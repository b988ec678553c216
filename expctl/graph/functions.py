"""The functions of the expression language. A signature is the validator and the reference.

An `@op` is one node of a graph. Its body is either its shape rule, and then a backend lowers it, or
its decomposition into other ops. A `@layer` expands into ops, and may own parameters. Other
packages add either through the entry point group `expctl.ops`, and their names hide built-in ones.
Each whole-set metric is an op too, which scoring computes in place of a backend.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, wraps
from math import prod
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints, overload

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from expctl.core.errors import suggestion
from expctl.core.plugins import Registry
from expctl.core.streams import Shape
from expctl.graph.traits import Source, Traits
from expctl.metrics.base import Metric, find_metric, metric_names

RECORD = "*"
"""The axis of a node that has one value per record: per sample, or per whole sequence."""


class Misuse(Exception):
    """A function was given arguments that do not fit. Whoever catches it names the node."""


@dataclass(frozen=True)
class Operand:
    """What a rule knows of an input."""

    label: str
    shape: Shape
    axis: str | None = None
    name: str = ""
    """The node's name, which unlike its label is unique."""
    source: Source | None = None

    @property
    def dim(self) -> int:
        return prod(self.shape)

    @property
    def is_sequence(self) -> bool:
        return self.axis not in (None, RECORD)

    def __str__(self) -> str:
        return f"{self.label} is {list(self.shape)}"


AxisRule = Callable[[Sequence[Operand], Mapping[str, Any]], str | None]


def common_axis(inputs: Sequence[Operand], _attrs: object = None) -> str | None:
    """Values without a sequence axis broadcast over the one that the others share."""
    sequences = {x.axis: x for x in inputs if x.is_sequence}
    if len(sequences) > 1:
        first, second, *_ = sequences.values()
        raise Misuse(
            f"{first.label} is on the sequence axis {first.axis} but {second.label} is on "
            f"{second.axis}; reduce one with last or sequence_sum, or use attention"
        )
    return next(iter(sequences), RECORD if any(x.axis for x in inputs) else None)


def sequence_axis(x: Operand) -> str:
    if x.axis is None or not x.is_sequence:
        raise Misuse(f"{x.label} is not a sequence; does its stream say `sequence: true`?")
    return x.axis


def per_record(inputs: Sequence[Operand], _attrs: object = None) -> str:
    """The axis rule of an op that makes one value of its first input's whole sequence."""
    sequence_axis(inputs[0])
    return RECORD


def broadcast(*operands: Operand) -> Shape:
    try:
        return np.broadcast_shapes(*(x.shape for x in operands))
    except ValueError as error:
        raise Misuse(" but ".join(str(x) for x in operands if x.shape)) from error


@dataclass(frozen=True)
class Function:
    body: Callable[..., Any]

    @property
    def name(self) -> str:
        return self.body.__name__

    @property
    def is_built_in(self) -> bool:
        return self.body.__module__.startswith("expctl.")

    @cached_property
    def is_composed(self) -> bool:
        """Whether the body builds the result from other ops, in the `Scope` that it takes first."""
        first = next(iter(inspect.signature(self.body).parameters), "")
        hint = get_type_hints(self.body).get(first)
        return isinstance(self, Layer) or getattr(hint, "__name__", "") == "Scope"

    @cached_property
    def signature(self) -> inspect.Signature:
        """The arguments as an expression gives them, which is without a `Scope`."""
        hints = get_type_hints(self.body, include_extras=True)
        parameters = list(inspect.signature(self.body).parameters.values())
        public = parameters[1:] if self.is_composed else parameters
        return inspect.Signature([p.replace(annotation=hints[p.name]) for p in public])

    @property
    def usage(self) -> str:
        """A call with every argument, and the defaults as an expression spells them."""

        def written(parameter: inspect.Parameter) -> str:
            if (default := parameter.default) is parameter.empty:
                return parameter.name
            if isinstance(default, bool | str):
                return f"{parameter.name}={str(default).lower()}"
            return f"{parameter.name}={list(default) if isinstance(default, tuple) else default}"

        return f"{self.name}({', '.join(map(written, self.signature.parameters.values()))})"

    @cached_property
    def input_names(self) -> list[str]:
        """The arguments that are nodes."""
        return [
            name
            for name, parameter in self.signature.parameters.items()
            if any(
                getattr(kind, "__name__", "") in ("Operand", "Symbol")
                for kind in (parameter.annotation, *get_args(parameter.annotation))
            )
        ]

    def takes_node(self, name: str) -> bool:
        return name in self.input_names

    def takes_list(self, name: str) -> bool:
        return get_origin(self.signature.parameters[name].annotation) is list

    def takes_word(self, name: str) -> bool:
        """Whether the argument is one of some words, which then need no quotes."""
        if name not in self.signature.parameters:
            return False
        annotation = self.signature.parameters[name].annotation
        return any(get_origin(kind) is Literal for kind in (annotation, *get_args(annotation)))

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument by name, defaults included."""
        names = list(self.signature.parameters)
        if keyword := min(keywords.keys() - names, default=None):
            hint = suggestion(keyword, names, likeness=0.75) or f", only {', '.join(names)}"
            raise Misuse(f"{self.name} has no argument {keyword}{hint}")
        try:
            bound = self.signature.bind(*args, **keywords)
        except TypeError as error:
            raise Misuse(f"{error}; the arguments are {', '.join(names)}") from error
        bound.apply_defaults()
        return dict(bound.arguments)

    def validated(self, name: str, value: Any) -> Any:
        """An argument that is not a node, converted to its annotated type."""
        try:
            return _adapter(self, name).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input", "it")
            raise Misuse(f"{name} cannot be {value!r:.60}: {reason}") from error


@cache
def _adapter(function: Function, name: str) -> TypeAdapter[Any]:
    annotation = function.signature.parameters[name].annotation
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


@dataclass(frozen=True, eq=False)
class Op(Function, Traits):
    """The definition of an op: its signature, its shape rule or decomposition, and its traits."""

    axis: AxisRule = common_axis

    def checked_attrs(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        bound = self.bind((), {**attrs, **dict.fromkeys(self.input_names)})
        return {k: self.validated(k, v) for k, v in bound.items() if k not in self.input_names}

    def shape(self, inputs: Sequence[Operand], attrs: Mapping[str, Any]) -> Shape:
        """What the shape rule gives. A composed op has none, and gets its last part's shape."""
        return tuple(self.body(**self.by_argument(inputs), **attrs))

    def by_argument(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """A node's inputs under the names of their arguments."""
        self.check_count(len(inputs))
        given = [list(inputs)] if self._is_variadic else inputs
        return dict(zip(self.input_names, given, strict=True))

    def positions(self, *arguments: str | None) -> list[int]:
        """Where some arguments are among a node's inputs."""
        return [self.input_names.index(name) for name in arguments if name]

    def check_count(self, count: int) -> None:
        if count == 0 if self._is_variadic else count != len(self.input_names):
            raise Misuse(f"{self.name} takes {', '.join(self.input_names) or 'no input'}")

    @cached_property
    def _is_variadic(self) -> bool:
        return any(map(self.takes_list, self.input_names))


@dataclass(frozen=True)
class Layer(Function):
    owns: bool = True
    """Whether it makes stored nodes, which need a name."""


F = TypeVar("F", bound=Function)

OPS: dict[str, Op] = {}
LAYERS: dict[str, Layer] = {}
_OWN: dict[str, Function] = {}
"""The functions that are defined outside this package."""
_OF_BACKENDS: dict[str, Op] = {}
_PLUGINS: Registry[Function] = Registry("expctl.ops", {})


@overload
def op(body: Callable[..., Any], /) -> Op: ...
@overload
def op(*, axis: AxisRule = ..., **traits: Any) -> Callable[[Callable[..., Any]], Op]: ...
def op(body: Callable[..., Any] | None = None, /, **traits: Any) -> Any:
    """Define an op, with the fields of `Traits` as keywords.

    A body whose inputs are annotated `Operand` is a shape rule. One that takes a `Scope` and
    `Symbol`s is a decomposition, which every backend uses unless it has a lowering of its own.
    """

    def register(definition: Callable[..., Any]) -> Op:
        return _registered(Op(definition, **traits), OPS)

    return register(body) if body else register


def op_called(name: str, doc: str, rule: Callable[..., Shape], **traits: Any) -> Op:
    """Define one of a family of ops that share a shape rule."""
    copy = wraps(rule)(partial(rule))
    copy.__name__, copy.__doc__ = name, doc
    return op(**traits)(copy)


def backend_op(name: str, **traits: Any) -> Op:
    """Define an op that only a backend's rewrites make, and that no network or model can hold."""

    def refused() -> Shape:
        raise Misuse("it belongs to a backend")

    refused.__name__ = f"~{name}"
    return _OF_BACKENDS.setdefault(refused.__name__, Op(refused, internal=True, **traits))


def layer(*, owns: bool = True) -> Callable[[Callable[..., Any]], Layer]:
    """Define a layer. Its first argument is a `Scope`; those annotated `Symbol` are nodes."""
    return lambda body: _registered(Layer(body, owns), LAYERS)


def _registered(function: F, built_in: dict[str, F]) -> F:
    (built_in if function.is_built_in else _OWN)[function.name] = function
    return function


@cache
def _metric_op(name: str, kind: type[Metric[Any]]) -> Op:
    """The op whose inputs are a metric's arguments, and whose attributes are its fields."""

    def shape(**given: Any) -> Shape:
        inputs = [given.pop(argument) for argument in kind.arguments]
        try:
            kind(**given).check(*inputs)
        except ValueError as error:
            raise Misuse(str(error)) from error
        return ()

    def axis(inputs: Sequence[Operand], _attrs: object) -> str:
        if (common := common_axis(inputs)) is None:
            raise Misuse("it scores data, but none of its arguments depends on a stream")
        if kind.needs_sequences and common == RECORD:
            raise Misuse("it scores sequences; does the stream say `sequence: true`?")
        return common

    parameter = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [parameter(argument, annotation=Operand) for argument in kind.arguments]
    for key, field in kind.model_fields.items():
        default = inspect.Parameter.empty if field.is_required() else field.default
        parameters.append(parameter(key, annotation=field.rebuild_annotation(), default=default))
    parameters.sort(key=lambda each: each.default is not each.empty)
    shape.__name__, shape.__doc__, shape.__module__ = name, kind.__doc__, kind.__module__
    shape.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(shape)["__signature__"] = inspect.Signature(parameters)
    return Op(shape, axis=axis, metric=kind, direction=kind.direction, bounds=kind.bounds)


def _named(name: str) -> Iterator[Function]:
    """The functions of a name, of which the first hides the others."""
    kind = find_metric(name)
    metric = _metric_op(name, kind) if kind else None
    own_metric = metric if kind and not kind.__module__.startswith("expctl.") else None
    own = _PLUGINS.get(name) or _OWN.get(name) or own_metric
    return filter(None, (own, LAYERS.get(name), OPS.get(name), metric, _OF_BACKENDS.get(name)))


def find_op(name: str) -> Op:
    if name in OPS and name not in _OWN and name not in _PLUGINS and not find_metric(name):
        return OPS[name]  # The usual case, for which every node asks many times.
    for found in _named(name):
        if isinstance(found, Op):
            return found
    raise Misuse(f"the op {name} is not known; is it from a package that is not installed?")


def find_function(name: str) -> Function | None:
    """What an expression means by a name."""
    found = next(_named(name), None)
    return None if isinstance(found, Op) and found.internal else found


def is_delay(name: str) -> bool:
    """Whether a call of this name reads its first argument at another step."""
    found = find_function(name)
    return isinstance(found, Op) and found.delay is not None


def function_names() -> list[str]:
    names = dict.fromkeys([*OPS, *LAYERS, *metric_names(), *_OWN, *_PLUGINS])
    return [name for name in names if find_function(name)]
