"""The pretrained model that an experiment starts from, and how such a model is trained."""

import math
import textwrap
from dataclasses import dataclass
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.importers.huggingface.conversion import Conversion, tokenizer_path
from expctl.importers.huggingface.pictures import Pictures
from expctl.importers.huggingface.texts import Texts
from expctl.starters.experiment import path_from

_UPDATES, _FEWEST_EPOCHS, _MOST_EPOCHS = 300, 2, 10
_TOKENS_AT_ONCE = 2048
"""About as many as a model of BERT's size trains on in 3 GB."""

_SGD = """\
optimizer: adamw
learning_rate: {{peak: {rate}, warmup_steps: {warmup}, decay: linear}}  # low, to keep what is known
learners:  # the new layers learn faster
  - parameters: {new}
    learning_rate: {{peak: 0.001, warmup_steps: {warmup}, decay: linear}}
clip_by: global_norm
clip_threshold: 1
minibatch_records: {minibatch}
max_epochs: {epochs}
early_stopping: {{patience: 3}}  # ends with the best epoch on the validation data
"""

SEARCH = "sgd.learning_rate.peak: {low: 0.00001, high: 0.0003, log: true}\n"


def base_files(experiment: Path) -> tuple[Path, Path]:
    """The model and the tokenizer that are written beside an experiment."""
    model = experiment.with_suffix(".pretrained.safetensors")
    return model, tokenizer_path(model)


@dataclass(frozen=True)
class Base:
    conversion: Conversion
    experiment: Path

    @property
    def name(self) -> str:
        return self.conversion.snapshot.repository or self.conversion.snapshot.name

    @property
    def pictures(self) -> Pictures:
        if not isinstance(inputs := self.conversion.inputs, Pictures):
            raise ExpctlError(f"the data is pictures, and {self.name} is a model of text")
        return inputs

    @property
    def texts(self) -> Texts:
        if not isinstance(inputs := self.conversion.inputs, Texts):
            raise ExpctlError(f"{self.name} is a model of pictures; give it a folder of them")
        if inputs.tokenizer is None:
            raise ExpctlError(f"{self.name} has no tokenizer.json or vocab.txt to read text with")
        return inputs

    @property
    def tokenizer(self) -> str:
        """A stream's `tokenizer`, as the experiment has it."""
        return path_from(self.experiment, base_files(self.experiment)[1])

    @property
    def rate(self) -> str:
        """A wider Transformer needs a lower one."""
        size = self.conversion.blueprint.vars.get("size", 300)
        return f"{float(f'{min(0.03 / size, 0.001):.1g}'):f}".rstrip("0")

    def tokens(self, keys: str) -> str:
        """The stream `tokens` in `reader.streams`, with further lines."""
        vocabulary = self.conversion.blueprint.vocabulary
        lines = f"tokenizer: {self.tokenizer}\nshape: [{vocabulary}]\n{keys}"
        return f"  tokens:\n{textwrap.indent(lines, '    ')}"

    def network(self, head: str) -> str:
        return self.conversion.network(f"  # The new part.\n{head}")

    def sgd(self, records: int, minibatch: int, new: str = "z*") -> str:
        """`new` are the parameters that the model does not have."""
        epochs = min(max(math.ceil(_UPDATES * minibatch / records), _FEWEST_EPOCHS), _MOST_EPOCHS)
        warmup = math.ceil(epochs * records / minibatch / 20)
        return _SGD.format(
            rate=self.rate, warmup=warmup, new=new, minibatch=minibatch, epochs=epochs
        )

    @property
    def start(self) -> str:
        """The block of `train`."""
        model = path_from(self.experiment, base_files(self.experiment)[0])
        return f"train:\n  init_from: {model}\n\n"

    def save(self) -> str:
        """Write its files, and give a note that says so."""
        path = base_files(self.experiment)[0]
        graph = self.conversion.save(path).graph
        count = sum(node.size for node in graph.parameters)
        return f"It starts from the {count:,} parameters of {self.name}, which are in {path}."


def minibatch_for(tokens: float) -> int:
    """The records in one, if they have so many tokens on average.

    Even short ones are few, since attention takes memory as if all were as long as the longest.
    """
    return min(max(2 ** int(math.log2(_TOKENS_AT_ONCE / max(tokens, 1))), 4), 16)
