"""Hydra's own objects and its `hydra` node, for its launchers and for `--info`."""

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from expctl.config.compose import Composer, Composition
from expctl.core.errors import Refusal


def hydra_application(composer: Composer) -> Hydra:
    """It sees the defaults lists of the user's files, and none of their keys."""
    return Hydra("expctl", ConfigLoaderImpl(composer.repository.search_path))


def hydra_node(composer: Composer, composition: Composition) -> DictConfig:
    """A config that holds only `hydra`, with the launcher that was chosen and its keys."""
    loader = hydra_application(composer).config_loader
    try:
        node = loader.load_configuration(composer.file.name, list(composition.choices), RunMode.RUN)
        if keys := composition.hydra.get("launcher"):
            node.hydra.launcher.merge_with(keys)
    except (HydraException, OmegaConfBaseException) as error:
        raise Refusal.of("hydra.launcher", str(error).partition("\n")[0]) from None
    node.hydra.job.name = str(composition.config["name"])
    return node
