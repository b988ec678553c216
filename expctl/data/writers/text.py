"""CNTK's text writer: a file for each node."""

from contextlib import ExitStack

from expctl.data.writers.base import STANDARD_OUTPUT, Minibatch, Request, Writer
from expctl.data.writers.sinks import open_sink, write_in_pieces
from expctl.data.writers.text_layout import TextLayout


class TextWriter(Writer):
    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._layouts = {out.name: TextLayout(out, request.format) for out in request.outputs}
        files = zip(self._layouts, request.files, strict=True)
        self._sinks = {name: open_sink(file, stack) for name, file in files}
        for name, layout in self._layouts.items():
            self._sinks[name](layout.prologue)

    def write(self, minibatch: Minibatch) -> None:
        for name, column in minibatch.values.items():
            records = self._layouts[name].text(column, minibatch.number, minibatch.keys)
            write_in_pieces(self._sinks[name], records)
        if self.request.files.count(STANDARD_OUTPUT) > 1:  # The outputs take turns.
            next(iter(self._sinks.values()))("\n")

    def finish(self) -> None:
        for name, layout in self._layouts.items():
            self._sinks[name](layout.epilogue)
