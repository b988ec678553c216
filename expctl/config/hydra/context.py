"""Hydra's own objects and its `hydra` node, for its launchers and for `--info`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from expctl.config.compose import Composer
from expctl.core.errors import Refusal

_LAUNCHER_DEFAULTS = {"max_num_timeout": 20}
"""submitit's own default is 0, since it cannot know that a job goes on from its checkpoint."""


@contextmanager
def keeping_hydra_version() -> Iterator[None]:
    """Put back Hydra's `version_base`, for a caller that is a Hydra application itself."""
    base = version.VersionBase.instance()
    before = base.version_base
    try:
        yield
    finally:
        base.version_base = before


def hydra_application(composer: Composer) -> Hydra:
    """Hydra's application, which sees the defaults lists of the user's files but not their keys."""
    return Hydra("expctl", ConfigLoaderImpl(composer.repository.search_path))


def hydra_node(
    loader: ConfigLoader, primary: str | None, choices: Sequence[str], launcher: Mapping[str, Any]
) -> DictConfig:
    """A config that holds only `hydra`, with these keys set in the launcher that is chosen."""
    try:
        node = loader.load_configuration(primary, list(choices), RunMode.RUN)
        chosen = node.hydra.launcher
        chosen.merge_with({k: v for k, v in _LAUNCHER_DEFAULTS.items() if k in chosen}, launcher)
    except (HydraException, OmegaConfBaseException) as error:
        raise Refusal.of("hydra.launcher", str(error).partition("\n")[0]) from None
    return node
