"""What a family makes of a config: a network's text, and where its weights are in the files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field, PositiveInt

from expctl.core.errors import ExpctlError
from expctl.importers.huggingface.snapshot import Keys

Task = Literal["next token", "masked tokens", "classes", "tags"]

Activation = Literal["gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu", "silu", "swish"]
_ACTIVATIONS = {"gelu": "gelu({})", "relu": "relu({})", "silu": "swish({})", "swish": "swish({})"}

_TASKS: dict[str, Task | None] = {
    "ForCausalLM": "next token",
    "GPT2LMHeadModel": "next token",
    "ForMaskedLM": "masked tokens",
    "ForPreTraining": "masked tokens",
    "ForSequenceClassification": "classes",
    "ForImageClassification": "classes",
    "ForTokenClassification": "tags",
    "Model": None,
}


def activated(name: Activation, x: str) -> str:
    """The expression that applies one of transformers' activations."""
    return _ACTIVATIONS.get(name, "gelu({}, approximate=true)").format(x)


class ModelKeys(Keys):
    """The keys of config.json that all families have."""

    model_type: str = ""
    architectures: list[str] | None = None
    id2label: dict[int, str] | None = None
    num_labels: PositiveInt = 2
    problem_type: str | None = None
    tie_word_embeddings: bool = True
    eos_token_id: int | list[int] | None = None
    quantization_config: None = None
    pruned_heads: dict[str, object] | None = Field(None, max_length=0)
    add_cross_attention: Literal[False] = False
    transformers_weights: None = None

    @property
    def classes(self) -> tuple[str, ...]:
        names = self.id2label or {n: f"LABEL_{n}" for n in range(self.num_labels)}
        if sorted(names) != list(range(len(names))):
            raise ExpctlError("config.json has an id2label that does not count from 0")
        # ImageNet has two classes called crane.
        first = {name: number for number, name in sorted(names.items(), reverse=True)}
        return tuple(x if first[x] == n else f"{x} ({n})" for n, x in sorted(names.items()))

    def task(self, known: Mapping[Task, object]) -> Task | None:
        """What the model's head does, if it has one."""
        if self.problem_type not in (None, "single_label_classification", "regression"):
            found = f"problem_type: {self.problem_type}"
            raise ExpctlError(f"config.json has {found}, whose head is not implemented")
        name = next(iter(self.architectures or ()), "Model")
        for ending, task in _TASKS.items():
            if name.endswith(ending) and (task is None or task in known):
                return task
        raise ExpctlError(f"config.json has the architecture {name}, whose head is not implemented")


@dataclass(frozen=True)
class Part:
    """Some lines of `network.nodes`, with their weights."""

    nodes: str
    weights: Mapping[str, str] = field(default_factory=dict)
    """Each layer's module, or each bare parameter's tensor. `*` is a number in a `repeat`."""
    tied: Mapping[str, str] = field(default_factory=dict)
    """Tensors that the files may hold as copies, each with the parameter that it must equal."""


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """One model of a family. Its body makes `hidden` of `tokens`, or of the normalised `pixels`."""

    keys: ModelKeys
    vars: Mapping[str, float]
    macros: str
    """The lines of `network.macros`."""
    body: Part
    heads: Mapping[Task, Part]
    """Each makes `logits`, of the size `classes` where that applies."""
    summary: str
    """An expression for a whole record, on which a new classifier can stand."""
    prefix: str
    """What the names of the body's tensors begin with in a model with a head."""
    spare: str = ""
    """A regular expression for the tensors that transformers does not use either."""
    matrices_in_out: bool = False
    """Whether the body's matrices are stored as ours are, and not as PyTorch's linear layers."""
    vocabulary: int | None = None
    """The number of tokens; None for a model of pictures."""
    positions: int | None = None
    """The most tokens in a record."""
    picture: tuple[int | None, int | None, int] = (None, None, 3)
    """The height and width, where the weights fix them, and the channels."""

    @property
    def task(self) -> Task | None:
        return self.keys.task(self.heads)


def tagger(drop: float | str | None, module: str = "classifier") -> Part:
    """A class for each token. If the config gives no dropout rate, transformers takes 0.1."""
    drop = 0.1 if drop is None else drop
    return Part(f"logits: linear(dropout(hidden, {drop}), classes)\n", {"logits": module})


def token_scores(keys: ModelKeys, x: str, module: str, bias: str | None = None) -> Part:
    """The end of a language model: a score for each token, by the embeddings if they are tied.

    `module` is the layer of an untied model, and `bias` the tensor that a tied one adds.
    """
    if not keys.tie_word_embeddings:
        line = f"logits: linear({x}, tokens.dim{'' if bias else ', bias=false'})\n"
        return Part(line, {"logits": module})
    tied = {f"{module}.weight": "embeddings"}
    if bias is None:
        return Part(f"logits: {x} @ transpose(embeddings)\n", {}, tied)
    lines = f"word_bias: parameter([tokens.dim])\nlogits: {x} @ transpose(embeddings) + word_bias\n"
    return Part(lines, {"word_bias": bias}, tied | {f"{module}.bias": "word_bias"})


def joined(*parts: Part) -> Part:
    weights = {ours: theirs for part in parts for ours, theirs in part.weights.items()}
    tied = {theirs: ours for part in parts for theirs, ours in part.tied.items()}
    return Part("".join(part.nodes for part in parts), weights, tied)


def in_blocks(module: str, layers: Mapping[str, str]) -> dict[str, str]:
    """The weights of the layers in each copy of `blocks`, whose modules are `<module>.<n>`."""
    return {f"blocks.*.{ours}": f"{module}.*.{theirs}" for ours, theirs in layers.items()}
