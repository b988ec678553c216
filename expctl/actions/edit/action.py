"""`edit`: change a model's graph or values, step by step."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.networks import default_data_set
from expctl.actions.context.outputs import OUTPUT_MODEL, output_model, save_changed
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ChangedModel
from expctl.actions.edit.session import EditSession
from expctl.actions.edit.steps import Step
from expctl.core.errors import Refusal
from expctl.core.options import FilePath
from expctl.core.streams import Stream
from expctl.graph.transforms.editing import Streams


class Edit(Action):
    """Add, remove, rename, rewire, copy or freeze nodes, and save the result as a new model."""

    steps: tuple[Step, ...] = Field(min_length=1)
    """The changes, in order."""
    output_model_path: FilePath | None = None
    """Default: `${run_dir}/<command>.safetensors`."""

    def declare(self, command: CommandSpec) -> Declaration:
        return Declaration(writes=output_model(command, self.output_model_path))

    def check(self, preview: Preview) -> None:
        streams = Streams(preview.source.declared(), lambda names: _previewed(preview, names))
        session = EditSession(preview, streams)
        preview.makes_model(preview.declared.writes[OUTPUT_MODEL], session.apply(self.steps))

    def run(self, job: Job) -> ChangedModel:
        source = job.source

        def describe(names: Sequence[str]) -> Mapping[str, Stream]:
            if source.data_sets:
                return source.describe(default_data_set(source), names)
            return {name: source.declared()[name] for name in names}

        streams = Streams(source.declared(), describe)
        session = EditSession(job, streams)
        return save_changed(job, session.apply(self.steps))


def _previewed(preview: Preview, names: Sequence[str]) -> Mapping[str, Stream]:
    """New streams, with the shapes that can be learned now."""
    source, data_set = preview.source, default_data_set(preview.source)
    streams = {name: source.declared()[name] for name in names}
    if not source.data_sets and all(stream.shape for stream in streams.values()):
        return streams
    if problems := source.problems(data_set, names):
        raise Refusal(problems)
    present = preview.reads_data(source, data_set, names)
    unsized = any(stream.shape is None for stream in streams.values())
    return source.describe(data_set, names) if unsized and present else streams
