"""`create_label_map`: a stream's labels, as a mapping file."""

import logging
from dataclasses import dataclass
from pathlib import Path

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ResultFields
from expctl.core.errors import ExpctlError, Refusal, suggestion
from expctl.core.files import write_file
from expctl.core.options import FilePath
from expctl.data.labels import read_labels
from expctl.data.source import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelMap(ResultFields):
    """How many labels a stream has, and the file with them unless that was kept."""

    labels: int
    files: list[str]


class CreateLabelMap(Action):
    """Write a stream's labels in sorted order, one on each line."""

    data: str | None = None
    """The data set to read. Default: `test`, or `train` if there is none."""
    stream: str | None = None
    """Default: the reader's only categorical stream."""
    output_path: FilePath | None = None
    """Default: the stream's `label_mapping_file`, or `${run_dir}/<command>.txt`.

    The stream's own file is left as it is if it exists, since models may depend on its order.
    """

    def declare(self, command: CommandSpec) -> Declaration:
        stream = self._stream(command)
        writes = {"output_path": self._path(command, stream)}
        return Declaration(model=False, writes={} if self._is_kept(command, stream) else writes)

    def check(self, preview: Preview) -> None:
        command = preview.command
        stream = self._stream(command)
        source, origin = self._source(command, stream)
        if problems := source.problems(origin, [stream]):
            raise Refusal(problems)
        preview.reads_data(source, origin, [stream])

    def run(self, job: Job) -> LabelMap:
        stream = self._stream(job.command)
        source, origin = self._source(job.command, stream)
        labels = source.describe(origin, [stream])[stream].labels
        path = self._path(job.command, stream)
        encoding = job.command.reader.encoding
        if not labels:
            raise ExpctlError(f"the stream {stream} has no labels in the data set {origin}")
        if job.declared.writes:
            write_file(path, _mapping(labels, encoding))
            log.info("Wrote the %d labels of %s in %s to %s", len(labels), stream, origin, path)
            return LabelMap(len(labels), [path])
        log.info("Keeping %s, which exists; remove it to have it made again", path)
        if lacking := sorted(set(labels) - set(read_labels(path, encoding))):
            log.warning("%s lacks %s", path, ", ".join(lacking[:12]))
        return LabelMap(len(labels), [])

    def _stream(self, command: CommandSpec) -> str:
        streams, key = command.reader.streams, f"{command.name}.stream"
        categorical = [name for name, keys in streams.items() if keys.categorical]
        if self.stream in streams:
            if not (streams[self.stream].categorical or command.reader.format == "text"):
                raise Refusal.of(key, f"{self.stream} has no labels; it needs categorical: true")
            return self.stream
        if self.stream is not None:
            raise Refusal.of(
                key, f"there is no stream {self.stream}{suggestion(self.stream, streams)}"
            )
        if len(categorical) != 1:
            listed = ", ".join(categorical) or "none"
            raise Refusal.of(key, f"name one of the categorical streams, which are: {listed}")
        return categorical[0]

    def _data_set(self, command: CommandSpec) -> str:
        reader = command.reader
        return self.data or ("test" if "test" in (*reader.files, *reader.held_out) else "train")

    def _path(self, command: CommandSpec, stream: str) -> str:
        own = command.reader.streams[stream].label_mapping_file
        return self.output_path or own or command.default_path(".txt")

    def _is_kept(self, command: CommandSpec, stream: str) -> bool:
        own, path = command.reader.streams[stream].label_mapping_file, self._path(command, stream)
        return (
            own is not None and Path(own).exists() and Path(own).resolve() == Path(path).resolve()
        )

    def _source(self, command: CommandSpec, stream: str) -> tuple[Source, str]:
        """A reader that learns the labels from one whole file, and the name of that file."""
        reader, data_set = command.reader, self._data_set(command)
        origin = reader.origin(data_set)
        unmapped = reader.streams[stream].model_copy(update={"label_mapping_file": None})
        files = {origin: reader.files[origin]} if origin in reader.files else reader.files
        changes = {"files": files, "streams": {**reader.streams, stream: unmapped}}
        settings = command.settings
        return Source(reader.undivided().model_copy(update=changes), settings.precision), origin


def _mapping(labels: tuple[str, ...], encoding: str) -> bytes:
    """The mapping file, in the encoding with which the reader will read it."""
    try:
        return "".join(f"{_line(label)}\n" for label in labels).encode(encoding)
    except UnicodeEncodeError as error:
        found = error.object[error.start]
        raise ExpctlError(f"a label holds {found!r}, which reader.encoding cannot") from error


def _line(label: str) -> str:
    if len(label.splitlines()) > 1:
        raise ExpctlError(f"the label {label!r} holds a line break, which a mapping file cannot")
    return label
