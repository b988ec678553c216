"""`--cfg` and `--info`: what Hydra composed, and from what."""

import logging
from typing import Any

from omegaconf import OmegaConf

from expctl.cli.arguments import RunArguments
from expctl.cli.request import ExperimentRequest
from expctl.config import tree
from expctl.config.compose import Composition
from expctl.config.hydra.context import hydra_application, hydra_node
from expctl.config.overrides import key_path
from expctl.config.yaml_files import dump_yaml
from expctl.core.errors import Refusal
from expctl.plan.plan import resolved_config


def show_composed(arguments: RunArguments, request: ExperimentRequest) -> None:
    composition = request.composer.compose(request.overrides)
    if arguments.cfg:
        _show_config(arguments, request, composition)
        return
    for topic in ("plugins", "searchpath", "defaults-tree", "defaults"):
        if arguments.info in (topic, "all"):
            _show_info(topic, request, composition)
    if arguments.info in ("config", "all"):
        print(dump_yaml(composition.config), end="")


def _show_config(
    arguments: RunArguments, request: ExperimentRequest, composition: Composition
) -> None:
    shown: dict[str, Any] = {}
    if arguments.cfg != "job":
        loader = hydra_application(request.composer).config_loader
        primary, launcher = request.composer.file.name, composition.hydra.get("launcher") or {}
        node = hydra_node(loader, primary, composition.selection.arguments, launcher)
        node.hydra.job.name = str(composition.config["name"])
        shown["hydra"] = {
            key: OmegaConf.to_container(node.hydra[key], enum_to_str=True)
            for key in ("launcher", "overrides", "job", "runtime")
        }
        shown = _laid_over(shown, {"hydra": composition.hydra})
    if arguments.cfg != "hydra":
        config = composition.config
        shown |= (
            resolved_config(config, request.composer.config_dir) if arguments.resolve else config
        )
    package = None if arguments.package == "_global_" else arguments.package
    part = tree.at(shown, key_path(package)) if package else shown
    if part is tree.ABSENT:
        raise Refusal.of("--package", f"the config has no {package}")
    if package and isinstance(part, dict):
        print(f"# @package {package}")
    print(dump_yaml(part).removesuffix("...\n"), end="")


def _laid_over(base: Any, layer: Any) -> Any:
    return OmegaConf.to_container(OmegaConf.merge(base, layer))


def _show_info(topic: str, request: ExperimentRequest, composition: Composition) -> None:
    """Hydra prints through the logging module, which it sets up for itself."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        hydra_application(request.composer).show_info(
            topic, request.composer.file.name, list(composition.selection.arguments)
        )
    finally:
        root.handlers, root.level = handlers, level
