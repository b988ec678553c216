"""The functions of the expression language. A signature is the validator and the reference.

An `@op` is primitive: its body is its shape rule, and a backend lowers it. A `@layer` expands into
ops. Other packages add either through the entry point group `expctl.ops`, and their names hide
built-in ones. Each whole-set metric is an op too, which scoring computes in place of a backend.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, wraps
from math import prod
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints, overload

from pydantic import ConfigDict, TypeAdapter, ValidationError

from expctl.core.errors import suggestion
from expctl.core.plugins import Registry
from expctl.core.streams import Shape
from expctl.graph.node import RECORD
from expctl.metrics.base import Metric, find_metric, metric_names


class Misuse(Exception):
    """A function was given arguments that do not fit. Whoever catches it names the node."""


@dataclass(frozen=True)
class Operand:
    """What a rule knows of an input."""

    label: str
    shape: Shape
    axis: str | None = None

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


@dataclass(frozen=True)
class Function:
    body: Callable[..., Any]

    @property
    def name(self) -> str:
        return self.body.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        """As an expression calls it: without a layer's first argument."""
        hints = get_type_hints(self.body, include_extras=True)
        parameters = list(inspect.signature(self.body).parameters.values())
        public = parameters[1:] if isinstance(self, Layer) else parameters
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


@dataclass(frozen=True)
class Op(Function):
    axis: AxisRule = common_axis
    stepwise: bool = True
    """Whether it can be computed one step at a time, and so be part of a loop."""
    internal: bool = False
    """Made by operators and layers, and not called by name."""
    metric: type[Metric[Any]] | None = None
    """If it is given, the op has no value for a sample, only this score of a whole data set."""

    def checked_attrs(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        bound = self.bind((), {**attrs, **dict.fromkeys(self.input_names)})
        return {k: self.validated(k, v) for k, v in bound.items() if k not in self.input_names}

    def shape(self, inputs: Sequence[Operand], attrs: Mapping[str, Any]) -> Shape:
        self.check_count(len(inputs))
        given = [list(inputs)] if self._is_variadic else inputs
        return tuple(self.body(**dict(zip(self.input_names, given, strict=True)), **attrs))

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
"""Those that are defined outside this package."""
_PLUGINS: Registry[Function] = Registry("expctl.ops", {})


@overload
def op(body: Callable[..., Shape], /) -> Op: ...
@overload
def op(
    *, axis: AxisRule = ..., stepwise: bool = ..., internal: bool = ...
) -> Callable[[Callable[..., Shape]], Op]: ...
def op(body: Callable[..., Shape] | None = None, /, **traits: Any) -> Any:
    """Define a primitive op. Arguments annotated `Operand` are its inputs."""

    def register(rule: Callable[..., Shape]) -> Op:
        return _registered(Op(rule, **traits), OPS)

    return register(body) if body else register


def op_called(name: str, doc: str, rule: Callable[..., Shape], *, internal: bool = False) -> None:
    """Define one of a family of ops that share a shape rule."""
    copy = wraps(rule)(partial(rule))
    copy.__name__, copy.__doc__ = name, doc
    op(internal=internal)(copy)


def layer(*, owns: bool = True) -> Callable[[Callable[..., Any]], Layer]:
    """Define a layer. Its first argument is a `Scope`; those annotated `Symbol` are nodes."""
    return lambda body: _registered(Layer(body, owns), LAYERS)


def _registered(function: F, built_in: dict[str, F]) -> F:
    is_built_in = function.body.__module__.startswith("expctl.")
    (built_in if is_built_in else _OWN)[function.name] = function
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
    return Op(shape, axis=axis, stepwise=False, metric=kind)


def _named(name: str) -> Iterator[Function]:
    """The functions of a name, of which the first hides the others."""
    kind = find_metric(name)
    metric = _metric_op(name, kind) if kind else None
    own_metric = metric if kind and not kind.__module__.startswith("expctl.") else None
    own = _PLUGINS.get(name) or _OWN.get(name) or own_metric
    return filter(None, (own, LAYERS.get(name), OPS.get(name), metric))


def find_op(name: str) -> Op:
    for found in _named(name):
        if isinstance(found, Op):
            return found
    raise Misuse(f"the op {name} is not known; is it from a package that is not installed?")


def find_function(name: str) -> Function | None:
    """What an expression means by a name."""
    found = next(_named(name), None)
    return None if isinstance(found, Op) and found.internal else found


def function_names() -> list[str]:
    names = dict.fromkeys([*OPS, *LAYERS, *metric_names(), *_OWN, *_PLUGINS])
    return [name for name in names if find_function(name)]
