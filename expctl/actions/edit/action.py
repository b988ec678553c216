"""`edit`: change a model's graph or values, step by step."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from expctl.actions.base import Action
from expctl.actions.context.job import Job
from expctl.actions.context.networks import default_data_set
from expctl.actions.context.outputs import declare_model, save_changed
from expctl.actions.context.preview import Preview
from expctl.actions.edit.session import Session
from expctl.actions.edit.steps import Step
from expctl.core.errors import Refusal
from expctl.core.options import FilePath
from expctl.core.streams import Stream
from expctl.graph.model import Model
from expctl.graph.transforms.editing import Editor, Streams
from expctl.runs.monitor import Result


class Edit(Action):
    """Add, remove, rename, rewire, copy or freeze nodes, and save the result as a new model."""

    steps: tuple[Step, ...] = Field(min_length=1)
    """The changes, in order."""
    output_model_path: FilePath | None = None
    """Default: `${run_dir}/<command>.safetensors`."""

    def check(self, preview: Preview) -> None:
        path = declare_model(preview, self.output_model_path)
        streams = Streams(preview.source.declared(), lambda names: _previewed(preview, names))
        editor = Editor(preview.model())
        session = Session(editor, preview.command, streams, preview.model_at, preview.reads)
        preview.makes_model(path, session.apply(self.steps))

    def run(self, job: Job) -> Result:
        source = job.source

        def describe(names: Sequence[str]) -> Mapping[str, Stream]:
            if source.data_sets:
                return source.describe(default_data_set(source), names)
            return {name: source.declared()[name] for name in names}

        def load(_key: str, path: str) -> Model:
            return job.stored_model(path)

        streams = Streams(source.declared(), describe)
        session = Session(Editor(job.model()), job.command, streams, load)
        return save_changed(job, self.output_model_path, session.apply(self.steps))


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
