"""A pretrained model as an experiment's text and a model of ours, which is built from that text."""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from expctl.config.yaml_files import dump_yaml, parse_yaml
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file
from expctl.core.streams import DEFAULT_AXIS, Stream
from expctl.data.declarations import Declarations
from expctl.data.encoders.tokens.encoder import pretrained_stream
from expctl.data.options import ReaderOptions
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, save_model
from expctl.graph.options import NetworkOptions
from expctl.importers.huggingface.blueprint import Blueprint, Part, Task, joined
from expctl.importers.huggingface.families import blueprint_of
from expctl.importers.huggingface.pictures import Pictures, pictures_of
from expctl.importers.huggingface.snapshot import Snapshot
from expctl.importers.huggingface.texts import Texts, texts_of
from expctl.importers.huggingface.weights import read_weights

_EXPERIMENT = """\
# {name}
# Its weights are in the model below, which also works alone.
command: [{command}]
model_path: {model}

reader:  # name your data as in reader.files.test=FILE
{reader}
network:
{network}"""
_SCORES = """\
  ce: cross_entropy_with_softmax({0}, logits)
  err: classification_error({0}, logits)
criterion: ce
metrics: [err]
"""


def tokenizer_path(model: Path) -> Path:
    return model.with_suffix(".tokenizer.json")


@dataclass(frozen=True)
class Conversion:
    snapshot: Snapshot
    blueprint: Blueprint
    inputs: Texts | Pictures
    headless: bool = False
    """Whether the model's head is left out, which then need not be one that is implemented."""

    @classmethod
    def of(cls, source: str) -> "Conversion":
        """Reads all but the weights of `hf:NAME` or a folder, and refuses what is unknown."""
        snapshot = Snapshot.of(source)
        blueprint = blueprint_of(snapshot)
        inputs = (texts_of if blueprint.vocabulary else pictures_of)(snapshot, blueprint)
        return cls(snapshot, blueprint, inputs)

    def network(self, head: str, classes: int | None = None) -> str:
        """The lines of `network`: the body, and further nodes, which begin with two spaces."""
        sizes = {**self.blueprint.vars, **({"classes": classes} if classes else {})}
        lines = "".join(f"  {name}: {value:.12g}\n" for name, value in sizes.items())
        first = self.inputs.node if isinstance(self.inputs, Pictures) else ""
        return (
            f"vars:\n{lines}" * bool(lines)
            + f"macros:\n{_indented(self.blueprint.macros)}"
            + f"nodes:\n{_indented(first + self.blueprint.body.nodes)}{head}"
        )

    def save(self, path: Path) -> Model:
        """Write the model, and beside it any tokenizer, for the experiments that train it on."""
        text, streams = self._own_network, self._streams(path)
        try:
            graph = build_graph(NetworkOptions(**parse_yaml(text, "the network")), streams)
        except Refusal as refusal:
            raise ExpctlError(f"config.json gives no sound network: {refusal}") from refusal
        whole = joined(self.blueprint.body, self._head)
        files = self.snapshot.weight_files()
        tensors = read_weights(files, graph, self.blueprint, whole, headless=self.headless)
        used = {name: stream for name, stream in streams.items() if name in graph}
        model = Model(graph, tensors, used, "network", pretrained=self.snapshot.name)
        save_model(path, model)
        if isinstance(self.inputs, Texts) and self.inputs.tokenizer:
            write_file(tokenizer_path(path), self.inputs.tokenizer)
        return model

    def experiment(self, model: Path) -> str:
        """The text of an experiment that lies beside the model."""
        keys = self._stream_keys(_beside(tokenizer_path(model)))
        streams = "".join(f"  {name}: {_inline(own)}\n" for name, own in keys.items())
        reader = "format: text\n" * ("tokenizer" in keys.get("tokens", ())) + "streams:\n" + streams
        return _EXPERIMENT.format(
            name=json.dumps(self.snapshot.name, ensure_ascii=False)[1:-1],
            command="generate" if self._target == "next" else "write",
            model=_inline(_beside(model)),
            reader=_indented(reader),
            network=_indented(self._own_network),
        )

    @property
    def head_nodes(self) -> str:
        """The model's own head, as `network` takes further nodes."""
        return _indented(self._head.nodes)

    @property
    def _task(self) -> Task | None:
        return None if self.headless else self.blueprint.task

    @cached_property
    def _head(self) -> Part:
        task = self._task
        sentence = Part(self.inputs.sentence if isinstance(self.inputs, Texts) else "")
        return joined(self.blueprint.heads[task], sentence) if task else sentence

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        return self.blueprint.keys.classes if self._task in ("classes", "tags") else ()

    @cached_property
    def _target(self) -> str | None:
        """The stream that `logits` predicts."""
        if self._task == "next token":
            return "next"
        regression = self.blueprint.keys.problem_type == "regression"
        return "labels" if len(self._classes) > 1 and not regression else None

    @property
    def _own_network(self) -> str:
        output = "logits" if self._task else "sentence" if self._head.nodes else "hidden"
        scores = _SCORES.format(self._target) if self._target else ""
        ending = f"{self.head_nodes}{scores}outputs: [{output}]\n"
        return self.network(ending, len(self._classes))

    def _stream_keys(self, tokenizer: str) -> dict[str, dict[str, Any]]:
        """`reader.streams`."""
        if isinstance(self.inputs, Pictures):
            streams = {"image": self.inputs.stream}
        elif self.inputs.tokenizer:
            own: dict[str, Any] = {"tokenizer": tokenizer, "max_length": self.inputs.max_length}
            streams = {"tokens": {"shape": [self.blueprint.vocabulary], **own}}
            streams |= {"next": {"next_of": "tokens"}} if self._target == "next" else {}
        else:
            own = {"shape": [self.blueprint.vocabulary], "sparse": True, "sequence": True}
            streams = {"tokens": own} | ({"next": own} if self._target == "next" else {})
        if self._target == "labels":
            steps = {"sequence": True} if self._task == "tags" else {}
            streams["labels"] = {"shape": [len(self._classes)], "categorical": True, **steps}
        return streams

    def _streams(self, model: Path) -> dict[str, Stream]:
        """The streams as training would have left them, so that `predict` reads raw records."""
        keys, inputs = self._stream_keys(tokenizer_path(model).name), self.inputs
        if isinstance(inputs, Pictures):
            streams = {"image": Stream(tuple(inputs.stream["shape"]))}
        else:
            streams = {"tokens": self._tokens(inputs, "before" if self._target == "next" else None)}
            if self._target == "next":
                streams["next"], keys["next"] = self._tokens(inputs, "after"), {"next_of": "tokens"}
        if self._target == "labels":
            axis = DEFAULT_AXIS if self._task == "tags" else None
            shape = (len(self._classes),)
            streams["labels"] = Stream(shape, True, axis, self._classes, {"listed": True})
        kind, file = ("image", "pictures") if "image" in streams else ("text", "texts.txt")
        options = {"format": kind, "files": {"train": file}, "streams": keys}
        try:
            reader = Declarations(ReaderOptions.model_validate(options), "float32")
        except ValidationError as error:
            first = error.errors()[0]
            key, reason = first["loc"][-1], first["msg"].removeprefix("Value error, ")
            raise ExpctlError(f"its input has a {key} that cannot be read: {reason}") from error
        raw = [n for n in streams if n in ("image", "next") or "tokenizer" in keys[n]]
        return streams | {name: reader.assumed(name, streams[name]) for name in raw}

    def _tokens(self, texts: Texts, shift: str | None) -> Stream:
        stream = Stream((self.blueprint.vocabulary or 0,), True, DEFAULT_AXIS)
        end, *others = texts.ends if shift and texts.ends else [None]
        if texts.tokenizer is not None:
            stream = pretrained_stream(stream, texts.tokenizer, texts.max_length, shift, end)
        elif end is not None:
            stream = replace(stream, encoding={"end": end})
        return (
            replace(stream, encoding={**stream.encoding, "other_ends": others})
            if others
            else stream
        )


def _beside(path: Path) -> str:
    return "${config_dir}/" + path.name.replace("${", r"\${")


def _inline(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_inline(x)}" for key, x in value.items()) + "}"
    return dump_yaml([value]).strip()[1:-1] if isinstance(value, str) else json.dumps(value)


def _indented(lines: str) -> str:
    return textwrap.indent(lines, "  ")
