"""A CNTK model's variables and primitive functions, with its blocks opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError

from expctl.core.streams import Shape
from expctl.importers.cntk.model.wire import Axis, Damaged

_OPS = """
    Negate Sigmoid Tanh ReLU Exp Log Sqrt Floor Abs Reciprocal Softmax Hardmax TransposeAxes Where
    Slice Dropout Reshape Pooling SumAll Plus Minus ElementTimes Equal NotEqual Less LessEqual
    Greater GreaterEqual PackedIndex GatherPacked ScatterPacked Times TransposeTimes Convolution
    SquaredError CrossEntropyWithSoftmax ClassificationError PastValue FutureValue ReduceElements
    BatchNormalization Clip Select Splice Combine RandomSample RandomSampleInclusionFrequency
    ROIPooling Logistic OptimizedRNNStack ReconcileDynamicAxis LogSoftmax LogPlus CosDistance Sin
    Cos Pass Block Unpooling LambdaRank NDCG EditDistanceError NoOp LabelsToGraph StopGradient ELU
    ForwardBackward CosDistanceWithNegativeSamples OneHot Pow ToSequence ToSequenceLike
    UnpackSequence Assign Gather StableSigmoid RandomDistribution Sinh Cosh UnpackBatch ToBatch Asin
    Acos Pad Crop Atanh Asinh TopK Squeeze ConstantOp LatticeSequenceWithSoftmax Cast EyeLikeOp
    CustomProxyOp StraightThrough Tan Atan ConvolutionSequenceShape
"""
OP_NAMES = dict(enumerate(_OPS.split()))
"""The ops' names, by the number that a file holds."""

_OUTPUT = "_Output_"


class Kind(IntEnum):
    INPUT = 0
    PARAMETER = 2
    CONSTANT = 3
    PLACEHOLDER = 4


class _Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    uid: str
    name: str = ""


class Variable(_Record):
    kind: Kind
    shape: Shape
    dynamic_axis: list[InstanceOf[Axis]] = []
    is_sparse: bool = False
    needs_gradient: bool = True
    value: Any = None


class _Composite(_Record):
    root: str


class _SavedFunction(_Record):
    op: int | None = None
    """None for a function that the user wrote in Python or C++."""
    inputs: list[str]
    attributes: dict[str, Any] = {}
    layer: str = Field("", alias="block_function_op_name")
    body: _Composite | None = Field(None, alias="block_function_composite")
    placeholders: list[str] = Field([], alias="block_function_composite_arguments_map_keys")
    arguments: list[str] = Field([], alias="block_function_composite_arguments_map_values")


class _SavedModel(_Composite):
    inputs: list[Variable]
    primitive_functions: list[_SavedFunction]


@dataclass(frozen=True)
class Function:
    uid: str
    op: str
    inputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""

    @property
    def output(self) -> str:
        return f"{self.uid}{_OUTPUT}0"

    def __str__(self) -> str:
        return f"{self.op} (node {self.name or self.uid})"


@dataclass(frozen=True)
class Block:
    """A layer, or another function that CNTK composes of primitive ones."""

    layer: str
    output: str
    """The first, if there are several."""
    arguments: Mapping[str, str]
    """The block's arguments, by the name of the placeholder."""
    captured: Sequence[str]
    """The parameters and constants in it."""


@dataclass(frozen=True)
class Network:
    """All values go by uid: a variable's own, or a function's `output`."""

    variables: Mapping[str, Variable]
    functions: Mapping[str, Function]
    """The functions, by their output."""
    blocks: Sequence[Block]
    outputs: Sequence[str]
    names: Sequence[tuple[str, str]]
    """Each named function's output and name."""
    shapes: Mapping[str, Shape]
    """The shapes that the file states for outputs. Every loop has such an output."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """In a trainer's checkpoint, the outputs that are its `loss` and its `metric`."""

    def producer(self, uid: str) -> Function:
        """The function of which this is any output."""
        function = self.functions.get(f"{uid.rpartition(_OUTPUT)[0]}{_OUTPUT}0")
        if function is None:
            raise Damaged(f"nothing gives the value of {uid}")
        return function


def read_network(dictionary: Mapping[str, Any]) -> Network:
    if "Learners" in dictionary:
        raise Damaged("it is a trainer's state; the model is the file without .ckp")
    try:
        saved = _SavedModel.model_validate(dictionary)
    except ValidationError as error:
        first = error.errors()[0]
        raise Damaged(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    links = _Links(saved)
    variables = {v.uid: v for v in saved.inputs if v.kind != Kind.PLACEHOLDER}
    placeholders = {v.uid: v for v in saved.inputs if v.kind == Kind.PLACEHOLDER}
    primitives = [_primitive(f) for f in saved.primitive_functions if not f.body]
    named = [(f.uid, f.name) for f in saved.primitive_functions] + [(saved.root, saved.name)]
    return Network(
        variables,
        {f.output: replace(f, inputs=tuple(map(links.end, f.inputs))) for f in primitives},
        [_block(f, links, placeholders) for f in saved.primitive_functions if f.body],
        [links.end(uid) for uid in links.outputs(saved.root)],
        [(links.end(links.outputs(uid)[0]), name) for uid, name in named if name],
        {links.end(uid): v.shape for uid, v in placeholders.items() if min((1, *v.shape)) > 0},
    )


def _primitive(saved: _SavedFunction) -> Function:
    op = "a user-defined function" if saved.op is None else OP_NAMES.get(saved.op, f"op {saved.op}")
    return Function(saved.uid, op, tuple(saved.inputs), saved.attributes, saved.name)


def _block(saved: _SavedFunction, links: "_Links", placeholders: Mapping[str, Variable]) -> Block:
    arguments = {
        placeholders[uid].name: links.end(uid) for uid in saved.placeholders if uid in placeholders
    }
    captured = [uid for uid in saved.inputs if uid not in saved.arguments]
    output = links.end(links.outputs(saved.uid)[0])
    return Block(saved.layer, output, arguments, captured)


class _Links:
    """Follows a block's placeholders out to its arguments, and its outputs in to their sources."""

    def __init__(self, saved: _SavedModel) -> None:
        self._functions = {f.uid: f for f in saved.primitive_functions}
        self._next: dict[str, str] = {}
        for block in saved.primitive_functions:
            if block.body:
                self._next.update(zip(block.placeholders, block.arguments, strict=False))
                self._next.update(
                    zip(self.outputs(block.uid), self.outputs(block.body.root), strict=False)
                )

    def outputs(self, uid: str) -> list[str]:
        """The outputs of a function. Combine passes its inputs on."""
        inner = self._function(uid)
        for _ in self._functions:
            if not inner.body:
                break
            inner = self._function(inner.body.root)
        else:
            raise Damaged(f"the block {uid} holds itself")
        op = OP_NAMES.get(inner.op or 0)
        if op == "Combine" and not inner.inputs:
            raise Damaged(f"{inner.uid} has no inputs")
        if op == "Combine" and inner.uid == uid:
            return inner.inputs
        count = len(inner.inputs) if op == "Combine" else 1
        return [f"{uid}{_OUTPUT}{i}" for i in range(count)]

    def end(self, uid: str) -> str:
        for _ in range(len(self._next) + 1):
            if uid not in self._next:
                return uid
            uid = self._next[uid]
        raise Damaged(f"{uid} stands for itself")

    def _function(self, uid: str) -> _SavedFunction:
        if uid not in self._functions:
            raise Damaged(f"the function {uid} is missing")
        return self._functions[uid]
