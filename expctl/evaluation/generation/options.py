"""The keys that say what to generate, and how."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from expctl.core.errors import Problem
from expctl.core.options import FilePath, Options

_OF_METHODS = {"sample": ("temperature", "top_k", "top_p"), "beam": ("beam_size", "length_penalty")}


class GenerateOptions(Options):
    """What the action and `Model.generate` share."""

    method: Literal["greedy", "sample", "beam"] = "greedy"
    """How each token is chosen."""
    prompt: str | tuple[NonNegativeInt, ...] | None = None
    """Text, or a list of token numbers, to continue. It gets the opening mark if it lacks one."""
    count: Annotated[int, Field(ge=1, le=10**7)] = 1
    """How many results to make of the prompt, or of each record."""
    end: Annotated[int, Field(ge=0, strict=True)] | Literal[False] | str | None = None
    """The token, by text or number, that ends a sequence; false for none. Default: the closing
    sentence mark, if any."""
    max_length: PositiveInt = 256
    """The most tokens to add."""
    temperature: PositiveFloat = 1
    """sample: divides the scores. Below 1, likely tokens become likelier."""
    top_k: PositiveInt | None = None
    """sample: draw only from so many likeliest tokens."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1
    """sample: draw only from the fewest likeliest tokens that have this probability together."""
    beam_size: Annotated[int, Field(ge=1, le=10**5)] = 4
    """beam: how many sequences are kept for each result."""
    length_penalty: Annotated[NonNegativeFloat, Field(le=10)] = 0
    """beam: finished sequences are ranked by log-probability / length^penalty, the end counted."""
    minibatch_size: PositiveInt | None = None
    """Results at a time, which changes only speed and memory. Default: by the vocabulary's size."""
    output_path: FilePath | None = None
    """Default: `${run_dir}/<command>.txt`, a line for each result; `-` is standard output.

    A `.jsonl` file gets `tokens`, `text` and `log_probability`.
    """

    @property
    def width(self) -> int:
        """How many sequences are pursued for one result."""
        return self.beam_size if self.method == "beam" else 1

    def differs(self, key: str) -> bool:
        """Whether a key has another value than its default."""
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def idle_keys(self) -> Iterator[Problem]:
        for method, keys in _OF_METHODS.items():
            for key in filter(self.differs, keys if method != self.method else ()):
                yield Problem(key, f"does nothing with method {self.method}; it is for {method}")
