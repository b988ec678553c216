"""A pretrained model's files: a folder, or one revision of a repository on the hub."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from pydantic_core import PydanticKnownError

from expctl.core.errors import ExpctlError
from expctl.core.extras import require
from expctl.core.foreign_tensors import NO_PICKLES, PICKLES
from expctl.data.encoders.tokens.keys import HUB
from expctl.data.opening import read_document

CONFIG = "config.json"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_ADAPTER = "adapter_config.json"
_LARGEST = 1 << 24
"""Of any size, count or position. Lists of that length are made before the weights are read."""
_WITH_CODE = (CONFIG, "tokenizer_config.json", "preprocessor_config.json")
_DESCRIPTIONS = (
    *_WITH_CODE,
    _INDEX,
    _ADAPTER,
    "generation_config.json",
    "tokenizer.json",
    "vocab.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)


class Keys(BaseModel):
    """The keys of one JSON file, with transformers' defaults. Types say what is implemented."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*")
    @classmethod
    def _is_no_absurd_size(cls, value: object) -> object:
        numbers = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(number, int) and number > _LARGEST for number in numbers):
            raise PydanticKnownError("less_than_equal", {"le": _LARGEST})
        return value


K = TypeVar("K", bound=Keys)


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    repository: str | None = None
    """The name on the hub. The folder's name is then the revision."""

    @classmethod
    def of(cls, source: str) -> "Snapshot":
        """`source` is `hf:NAME`, `hf:NAME@REVISION` or a folder. No weights are fetched yet."""
        if source.startswith(HUB):
            repository, _, revision = source.removeprefix(HUB).partition("@")
            snapshot = cls(_downloaded(repository, revision or None, _DESCRIPTIONS), repository)
        else:
            snapshot = cls(Path(source).expanduser())
        if snapshot.has(_ADAPTER):
            advice = "merge it into its model first, with PEFT's merge_and_unload"
            raise ExpctlError(
                f"{_ADAPTER} describes an adapter, which is not implemented; {advice}"
            )
        if not snapshot.has(CONFIG):
            raise ExpctlError(f"there is no {CONFIG}; give {HUB}NAME, or a model's folder")
        for name in _WITH_CODE:
            if isinstance(keys := snapshot.json(name), dict) and keys.get("auto_map"):
                raise ExpctlError(f"{name} has auto_map: it needs remote code, which is never run")
        return snapshot

    @property
    def name(self) -> str:
        """What a model remembers of where it came from."""
        if self.repository is None:
            return self.folder.resolve().name
        return f"{HUB}{self.repository}@{self.folder.name}"

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def text(self, name: str) -> str:
        return read_document(str(self.folder / name))

    def json(self, name: str) -> Any:
        """A file's content; an empty mapping if there is no such file."""
        try:
            return json.loads(self.text(name)) if self.has(name) else {}
        except (ValueError, RecursionError) as error:
            raise ExpctlError(f"{name} is not JSON: {error}") from error

    def keys(self, kind: type[K], name: str = CONFIG) -> K:
        """A file's keys. Refuses a value that `kind` does not allow, by its key."""
        try:
            return kind.model_validate(self.json(name))
        except ValidationError as error:
            first = error.errors()[0]
            key, value = ".".join(map(str, first["loc"])), json.dumps(first["input"])
            reason = first["msg"].replace("Input should", "it should")
            found = f"{key}: {value:.80}" if key else "this form"
            raise ExpctlError(f"{name} has {found}, which is not implemented; {reason}") from None

    def weight_files(self) -> list[Path]:
        """The safetensors files, which are fetched now: one whole file, or else the shards."""
        if self.repository:
            _downloaded(self.repository, self.folder.name, [_WEIGHTS])
        if self.has(_WEIGHTS):
            return [self.folder / _WEIGHTS]
        names = sorted(set(self.keys(_Index, _INDEX).weight_map.values())) or [_WEIGHTS]
        if odd := [name for name in names if Path(name).name != name or "*" in name]:
            raise ExpctlError(f"{_INDEX} names {odd[0]}, which is no file beside it")
        if self.repository:
            _downloaded(self.repository, self.folder.name, names)
        if missing := [name for name in names if not self.has(name)]:
            pickles = sorted(path.name for path in self.folder.iterdir() if path.suffix in PICKLES)
            found = f", only {pickles[0]}" if pickles else ""
            advice = f"; {NO_PICKLES}" if pickles or self.repository else ""
            raise ExpctlError(f"there is no {missing[0]}{found}{advice}")
        return [self.folder / name for name in names]


class _Index(Keys):
    weight_map: dict[str, str] = {}


def _downloaded(repository: str, revision: str | None, names: Sequence[str]) -> Path:
    """The folder, in the hub's cache, with those of these files that the repository has."""
    require("huggingface_hub", "text", f"{HUB}{repository}")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=list(names)))
    except Exception as error:  # It may be any of the HTTP client's.
        reason = str(error).strip().partition("\n")[0]
        raise ExpctlError(
            f"cannot get it from the hub: {reason}\nWith no network, fetch it on another machine "
            f"(`hf download {repository} --local-dir FOLDER`), and give that folder instead."
        ) from error
