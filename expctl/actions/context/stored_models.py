"""Reading a saved model for a command. What format 1 did not store comes from its run's folder."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.core.files import digest
from expctl.core.lineage import Origin, TrainedOn
from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from expctl.data.trained_reader import with_changes
from expctl.graph.model import Model, load_model, read_outline
from expctl.graph.transforms.factoring import factor_names
from expctl.runs.records.folder import PROVENANCE, RESULTS, portable, read_record
from expctl.runs.records.inputs import path_hash
from expctl.training.checkpoints.model_files import split_epoch

_TRAIN = "reader.files.train"
_DEPTH = 3
"""How many folders above a model its run's may be."""


def stored_model(path: str | Path, source: Source, *, outline: bool = False) -> Model:
    model = read_outline(path) if outline else load_model(path)
    if model.origin != "unknown" or model.trained_on != (TrainedOn(None),):
        return _noting_edit(model, Path(path), source)
    names = {node.name for node in model.graph.parameters}
    factored = any(set(factor_names(name.removesuffix("_U"))) <= names for name in names)
    if run := run_that_made(Path(path)):
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            trained_on = run.trained_on(source, list(model.streams))
            model = replace(model, origin=run.origin(), trained_on=trained_on)
    return replace(model, origin="svd") if factored else model


def _noting_edit(model: Model, path: Path, source: Source) -> Model:
    """The model with its training file's name, if that file is to be split and has been edited.

    Marks do not find records whose values were all rounded or rescaled.
    """
    file = source.main_path("train")
    if not (file and model.trained_on and source.reader.is_part("train")):
        return model
    last, names = model.trained_on[-1], model.streams.keys() & source.reader.streams.keys()
    with suppress(ExpctlError, LookupError, OSError):
        if last.content != source.content("train", sorted(names)) and (run := run_that_made(path)):
            then = Path(run.provenance["working_dir"], run.provenance["inputs"][_TRAIN]["path"])
            if then.resolve() == Path(file).resolve():
                noted = replace(last, file_name=Path(file).name)
                return replace(model, trained_on=(*model.trained_on[:-1], noted))
    return model


def with_reader_keys(model: Model, path: str | Path) -> Model:
    """The model, with how training read each stream. Format 1 left that to its run's folder.

    Without the folder, a table's streams are still known by their columns.
    """
    bare = {name: stream for name, stream in model.streams.items() if not stream.read_as}
    if not bare:
        return model
    tabular = {
        name: {"columns": "rest", "categorical": bool(stream.labels), "sparse": stream.sparse}
        for name, stream in bare.items()
        if "columns" in stream.encoding and stream.axis is None
    }
    reader: Any = {"files": {"train": "train.csv"}, "streams": tabular}
    if run := run_that_made(Path(path)):
        reader = run.reader()
    streams = dict(model.streams)
    for name, stream in bare.items():
        with suppress(ExpctlError, ValueError):
            streams[name] = Source(ReaderOptions(**reader), "float").assumed(name, stream)
    return replace(model, streams=streams)


@dataclass(frozen=True)
class MakingRun:
    """The records of the run that wrote a model."""

    records: Path
    provenance: Mapping[str, Any]
    command: str

    def changed_inputs(self, paths: Mapping[str, str]) -> list[str]:
        """The keys of those files that held something else for this run."""
        inputs = self.provenance["inputs"]
        read = {key: inputs.get(f"{self.command}.{key}", inputs.get(key)) for key in paths}
        return [k for k, was in read.items() if was and was["sha256"] != path_hash(paths[k])]

    def reader(self) -> Any:
        """The `reader` section of the command that wrote the model."""
        config = self.provenance.get("config") or {}
        own = (config.get(self.command) or {}).get("reader") or {}
        return with_changes(config.get("reader") or {}, own)

    def origin(self) -> Origin:
        """A model that `train` made from nothing but the config has the graph of `network`."""
        with suppress(ExpctlError):
            for entry in read_record(self.records / RESULTS)["results"]:
                if entry["command"] == self.command and entry["action"] in ("edit", "convert_dbn"):
                    return "other"
                if entry["command"] == self.command and entry["action"] == "train":
                    return "unknown" if "init_from" in entry else "network"
        return "unknown"

    def trained_on(self, source: Source, streams: list[str]) -> tuple[TrainedOn, ...]:
        config, inputs = self.provenance["config"], self.provenance["inputs"]
        files = [was for key, was in inputs.items() if _TRAIN in key]
        borrowed = any(key.endswith(("model_path", "init_from")) for key in inputs)
        if not files:
            return (TrainedOn(None),)
        block = config.get(self.command) or {}
        readers = [section.get("reader") or {} for section in (config, block)]
        shares = {k: v for reader in readers for k, v in (reader.get("holdout") or {}).items()}
        seed = (readers[0].get("split") or {}).get("seed", self.provenance["seed"])
        holdout = {name: float(share) for name, share in shares.items() if share}
        training = TrainedOn(
            files[0]["sha256"],
            block.get("data", "train"),
            holdout,
            {"seed": int(seed)} if holdout else {},
            file_name=Path(files[0]["path"]).name,
        )
        with suppress(ExpctlError):
            paths = {k: p for k, p in source.paths("train", ()).items() if k.startswith(_TRAIN)}
            if paths and not self.changed_inputs(paths):
                names = [name for name in streams if name in source.reader.streams]
                training = replace(training, content=source.content("train", names))
        return (TrainedOn(None), training) if borrowed else (training,)


def run_that_made(model: Path) -> MakingRun | None:
    """The latest run, in a folder at or above the model, that wrote it or the file it copies."""
    final = (split_epoch(model) or (model,))[0]
    for folder, records in _record_folders(model):
        with suppress(ExpctlError, LookupError, TypeError, AttributeError):
            provenance = read_record(records / PROVENANCE)
            for key, output in provenance["outputs"].items():
                named = output["path"] == portable(final, folder)
                if output["sha256"] and final == model:
                    named = output["path"].endswith(model.suffix) and output["sha256"] == digest(
                        model
                    )
                if named:
                    return MakingRun(records, provenance, key.partition(".")[0])
    return None


def _record_folders(model: Path) -> Iterator[tuple[Path, Path]]:
    for folder in model.absolute().parents[:_DEPTH]:
        earlier = [path for path in folder.glob("earlier/*") if path.name.isdecimal()]
        for records in (folder, *sorted(earlier, key=lambda path: -int(path.name))):
            yield folder, records
