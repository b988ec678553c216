"""The package of the first release's docs/extending.md, as one file with its imports."""

import json
from dataclasses import replace

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

from expctl.actions.base import Action
from expctl.backends.tf.frame import lowering
from expctl.core.options import FilePath
from expctl.core.streams import Shape
from expctl.data.blocks import Block
from expctl.data.columns import Column
from expctl.data.format import Format
from expctl.data.keys import StreamKeys
from expctl.data.opening import open_text
from expctl.graph.functions import Operand, layer, op
from expctl.graph.initializers import Initializer
from expctl.graph.model import save_model
from expctl.graph.symbols import Scope, Symbol


@op
def snake(x: Operand, frequency: PositiveFloat = 1) -> Shape:
    """x + sin²(frequency · x) / frequency."""
    return x.shape


@layer()
def highway(net: Scope, x: Symbol, y: Symbol) -> Symbol:
    """A learned mixture of x and y."""
    gate = net.parameter("gate", [x.channels], Initializer("zeros")).apply("sigmoid")
    return x + gate * (y - x)


@lowering("snake")
def lowered_snake(site, x, frequency):
    return x + tf.square(tf.sin(frequency * x)) / frequency


class JsonKeys(StreamKeys):
    field: str | None = None
    """jsonl: the field that holds the stream. Default: its name."""


class JsonLines(Format):
    suffixes = (".jsonl",)
    stream_keys = JsonKeys

    def blocks(self, advance):
        with open_text(self.path, advance) as file:
            records = [json.loads(line) for line in file]
        block = Block(places=np.arange(len(records)) + 1)
        for name in self.names:
            field = self.streams[name].field or name
            block.columns[name] = Column(np.array([record[field] for record in records]))
        yield block


class Prune(Action):
    """Set small weights to zero."""

    threshold: PositiveFloat = 0.01
    """Weights nearer to zero than this go."""
    output_model_path: FilePath
    """Where the pruned model goes."""

    def check(self, preview):
        preview.writes("output_model_path", self.output_model_path)
        preview.makes_model(self.output_model_path, preview.model())

    def run(self, job):
        model = job.model()
        weights = {node.name: model.tensors[node.name] for node in model.graph.parameters}
        pruned = {name: w * (abs(w) >= self.threshold) for name, w in weights.items()}
        save_model(self.output_model_path, replace(model, tensors={**model.tensors, **pruned}))
        return {"model": job.model_path, "zeros": sum(int((w == 0).sum()) for w in pruned.values())}
