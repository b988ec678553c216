"""Where Hydra finds config files: folders whose files are read by YAML 1.2 rules."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from expctl.config import tree
from expctl.config.tree import Config
from expctl.config.yaml_files import parse_layer, read_text
from expctl.core.errors import Refusal
from expctl.core.files import YAML_SUFFIXES

MAX_INCLUDES = 1_000
_COMMENTS = re.compile(r"(?:[ \t]*(?:#.*|---[ \t]*)?\n)*(?:#.*)?")
_PACKAGE = re.compile(r"^\s*#\s*@package\s+(\S+)", re.MULTILINE)


@dataclass
class FileResult(ConfigResult):
    """A config file. Hydra gets only its defaults list, for the rest could make it run code."""

    content: Config = field(default_factory=dict)


class FolderSource(ConfigSource):
    """A folder of config files, as a place where Hydra looks."""

    @staticmethod
    def scheme() -> str:
        return "folder"

    def _file(self, config_path: str) -> Path | None:
        names = [config_path + suffix for suffix in YAML_SUFFIXES]
        if config_path.lower().endswith(YAML_SUFFIXES):
            names.insert(0, config_path)
        return next((path for name in names if (path := Path(self.path, name)).is_file()), None)

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        assert path is not None
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        text = read_text(shown)
        content = parse_layer(text, str(shown))
        comments = _COMMENTS.match(text)
        package = _PACKAGE.search(comments[0] if comments else "")
        return FileResult(
            provider=self.provider,
            path=self.full_path(),
            config=OmegaConf.create({"defaults": _with_self(content.pop("defaults", None))}),
            header={"package": package[1] if package else None},
            content=content,
        )

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = [e for e in Path(self.path, config_path).iterdir() if e.name[0] not in "._"]
        groups = [entry.name for entry in entries if entry.is_dir()]
        configs = [entry.stem for entry in entries if entry.suffix in YAML_SUFFIXES]
        kinds = {ObjectType.GROUP: groups, ObjectType.CONFIG: configs, None: groups + configs}
        return sorted(kinds[results_filter])


def _with_self(defaults: Any) -> list[Any]:
    """A defaults list with `_self_` last, so that the file wins, unless it is placed already."""
    if not isinstance(defaults, list | None):
        raise Refusal.of("defaults", "must be a list, such as [{sgd: adam}, _self_]")
    if len(defaults := defaults or []) > MAX_INCLUDES:
        raise Refusal.of("defaults", f"has more than {MAX_INCLUDES:,} entries")
    # An option's name is text, even if it looks like a number.
    defaults = json.loads(json.dumps(defaults), parse_float=str, parse_int=str)
    return defaults if "_self_" in defaults else [*defaults, "_self_"]


def search_path(folders: list[str]) -> ConfigSearchPath:
    """Hydra's own configs, these folders in order, then whatever Hydra's plugins add."""
    version.setbase("1.3")
    Plugins.instance().register(FolderSource)
    own, *others = create_config_search_path(None).get_path()
    path = ConfigSearchPathImpl()
    path.append(own.provider, own.path)
    for folder in dict.fromkeys(folders):
        path.append("expctl", folder if "://" in folder else f"folder://{folder}")
    for element in others:
        path.append(element.provider, element.path)
    return path


class Repository(ConfigRepository):
    """Reads each file once, so that all trials of a sweep see the same text."""

    def __init__(self, folders: list[str]) -> None:
        super().__init__(path := search_path(folders))
        self.search_path = path
        self._loaded: dict[str, ConfigResult | None] = {}
        self.requests = 0

    def load_config(self, config_path: str) -> ConfigResult | None:
        self.requests += 1
        if self.requests > 4 * MAX_INCLUDES:  # Hydra asks a few times for each
            raise Refusal.of("defaults", f"includes more than {MAX_INCLUDES:,} files")
        if config_path not in self._loaded:
            self._loaded[config_path] = super().load_config(config_path)
        return self._loaded[config_path]

    def content(self, config_path: str) -> Config | None:
        """The keys of a config; None for one of Hydra's own, or a launcher's."""
        loaded = self._loaded[config_path]
        if isinstance(loaded, FileResult):
            return loaded.content
        if loaded is None or config_path.startswith("hydra/"):
            return None
        content: Config = tree.copied(OmegaConf.to_container(loaded.config))
        content.pop("defaults", None)
        return content

    def is_global(self, group: str, option: Any) -> bool:
        """Whether an option may set keys anywhere, as a whole experiment does."""
        path = f"{group.partition('@')[0]}/{option}"
        loaded = self.load_config(path) if isinstance(option, str) else None
        return loaded is not None and loaded.header["package"] == "_global_"
