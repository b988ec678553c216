"""The steps of an `edit` command."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from expctl.core.options import FilePath, OneOrMore, Options

_BESIDE = {"subtree", "criterion", "metrics", "outputs"}
_WITH_SUBTREE = ("copy_nodes", "copy_values", "freeze", "learning_rate_multiplier")


class Copy(Options):
    """What to copy, and where to."""

    nodes: OneOrMore[str]
    """Names or patterns."""
    model_path: FilePath | None = None
    """The model to copy from. Default: the one that is being edited."""
    to: str = "*"
    """The name here, in which `*` stands for the name there: `teacher_*`."""
    inputs: dict[str, str] = {}
    """Nodes there that are not copied, to the nodes here that take their place."""


class Lora(Options):
    """Which weights get a low-rank term: W is then read as W + alpha / rank · W_A @ W_B."""

    parameters: OneOrMore[str]
    """Names or patterns. Of their parameters, the matrices and kernels are meant."""
    rank: PositiveInt = 8
    """The columns of W_A, and the rows of W_B."""
    alpha: PositiveFloat | None = None
    """Default: `rank`."""


class Step(Options):
    """One change. A node stands for its parameters too, and in a pattern `*` is any text."""

    add: dict[str, str] | None = None
    """New nodes, as in `network.nodes`. They see the model's nodes, streams, vars and macros."""
    replace: dict[str, str] | None = None
    """New expressions for nodes that exist, whose users stay.

    Their parameters start afresh, but for those that the new expression names, such as `z.W`.
    """
    remove: OneOrMore[str] | None = None
    """Nodes that no other node reads."""
    rename: dict[str, str] | None = None
    """Old names to new ones; a `*` in the new name stands for what `*` matched."""
    rewire: dict[str, dict[str, str]] | None = None
    """`{node: {old input: new input}}`. The old input is a name, or a position from 0."""
    copy_nodes: Copy | None = None
    """Add nodes of a model, with their values."""
    copy_values: Copy | None = None
    """Give parameters that exist the values that they have in a model."""
    load: dict[str, FilePath] | None = None
    """Parameters to the `.npy` or text files of their new values."""
    freeze: OneOrMore[str] | None = None
    """Parameters that training must leave as they are."""
    learning_rate_multiplier: dict[str, NonNegativeFloat] | None = None
    """Parameters to a factor for their learning rate; 1 thaws frozen ones."""
    lora: Lora | None = None
    """Freeze the model, and add low-rank terms to train. They begin at 0."""
    merge_lora: Literal[True] | None = None
    """Add each low-rank term to its weight, and remove it."""
    subtree: bool = False
    """Also copy, freeze or rescale all that the nodes depend on."""
    criterion: str | None = None
    """The new criterion. Like `metrics` and `outputs`, it can stand alone or follow a change."""
    metrics: OneOrMore[str] | None = None
    """The new metrics."""
    outputs: OneOrMore[str] | None = None
    """The new outputs."""

    @property
    def change(self) -> str | None:
        """The key that says what the step does, if it does more than set roles."""
        return next(iter(self._changes()), None)

    def _changes(self) -> list[str]:
        return [key for key, value in self if value is not None and key not in _BESIDE]

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        if len(changes := self._changes()) > 1:
            raise ValueError(f"make {' and '.join(changes)} separate steps, to say which is first")
        if self.subtree and self.change not in _WITH_SUBTREE:
            raise ValueError(f"subtree is only for {', '.join(_WITH_SUBTREE)}")
        return self
