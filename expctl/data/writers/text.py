"""CNTK's text writer: a file for each node."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice

from expctl.data.writers.base import STANDARD_OUTPUT, Minibatch, Request, Writer
from expctl.data.writers.options import FormatOptions
from expctl.data.writers.sinks import open_sink
from expctl.data.writers.text_layout import TextLayout

_RECORDS_AT_A_TIME = 256


class TextWriter(Writer):
    format_keys = frozenset(FormatOptions.model_fields)
    kinds = ("real", "category", "sparse")
    is_text = True

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._layouts = {out.name: TextLayout(out, request.format) for out in request.outputs}
        names = list(self._layouts)
        self._shared = request.path == STANDARD_OUTPUT
        paths = [request.path] * len(names) if self._shared else self.files(request.path, names)
        self._sinks = {n: open_sink(path, stack) for n, path in zip(names, paths, strict=True)}
        for name, layout in self._layouts.items():
            self._sinks[name](layout.prologue)

    @classmethod
    def files(cls, path: str, names: Sequence[str]) -> list[str]:
        # An imported model's names can hold anything.
        return [f"{path}.{name.replace('%', '%25').replace('/', '%2F')}" for name in names]

    def write(self, minibatch: Minibatch) -> None:
        for name, column in minibatch.values.items():
            records = self._layouts[name].text(column, minibatch.number, minibatch.keys)
            while some := list(islice(records, _RECORDS_AT_A_TIME)):
                self._sinks[name]("".join(some))
        if self._shared and len(self._sinks) > 1:
            next(iter(self._sinks.values()))("\n")

    def finish(self) -> None:
        for name, layout in self._layouts.items():
            self._sinks[name](layout.epilogue)
