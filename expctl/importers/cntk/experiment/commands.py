"""Puts the converted blocks together, with what they have in common at the top level."""

import json
from typing import Any

from expctl.config.schema import Experiment
from expctl.importers.cntk.classic import Section
from expctl.importers.cntk.experiment.blocks import Block, BlockReader
from expctl.importers.cntk.experiment.checking import check_network
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.settings import convert_settings
from expctl.importers.cntk.experiment.sgd import keep_steps
from expctl.importers.cntk.experiment.sharing import Config, add_validation, share
from expctl.importers.cntk.experiment.streams import reader_section
from expctl.importers.cntk.experiment.variables import Variables
from expctl.importers.cntk.network.description import Store
from expctl.importers.cntk.network.names import Names


def convert_commands(
    config: Section, listed: list[str], others: list[str], store: Store, *, cntk_weights: bool
) -> Config:
    """The experiment that runs the `listed` blocks, and also holds the others."""
    directory = config.own("currentDirectory")
    if directory:
        config.sources.directory /= directory.text()
    variables, taken = Variables(directory), Names(Experiment.model_fields)
    sections = {name.lower(): config.need_section(name) for name in (*listed, *others)}
    names = {key: taken.claim(section.name) for key, section in sections.items()}
    blocks = BlockReader(config, variables).read(list(sections.values()))
    for block in blocks:
        if block.builds and block.network:
            block.network.leave_out_unused(config.sources)
    networks = [
        (block, block.network.write(store, cntk_weights=cntk_weights))
        for block in blocks
        if block.builds and block.network
    ]
    readers = {block: _reader(block) for block in blocks if block.readers}
    graphs = {
        block.network: check_network(block.network, network, readers[block])
        for block, network in networks
        if block.network
    }
    for block in blocks:
        if block.sgd:
            graph = graphs.get(block.network) if block.network else None
            keep_steps(block.sgd, graph, readers[block])

    top: Config = dict(convert_settings(config, list(sections.values()), variables))
    _place("model_path", top, _model_paths(blocks, variables))
    if shared := share([(b.keys, reader, b.trains) for b, reader in readers.items()]):
        top["reader"] = shared
    _place("network", top, networks)
    _place("sgd", top, [(block, block.sgd) for block in blocks if block.sgd])
    top |= {name: block.keys for name, block in zip(names.values(), blocks, strict=True)}
    needed = variables.needed_by(json.dumps(top))
    command = [names[name.lower()] for name in listed]
    return {"command": command, **({"vars": needed} if needed else {}), **top}


def _reader(block: Block) -> Keys:
    assert block.data_set
    own, *validation = block.readers
    section = reader_section(own, block.network, block.data_set)
    for reader in validation:
        add_validation(section, reader_section(reader, block.network, "validation"))
    return section


def _model_paths(blocks: list[Block], variables: Variables) -> list[tuple[Block, Any]]:
    """A block that only evaluates the network that it describes has no model."""
    paths: list[tuple[Block, Any]] = []
    for block in blocks:
        if block.builds and not block.trains:
            paths.append((block, None))
        elif block.model:
            paths.append((block, variables.model_path(block.model)))
    return paths


def _place(key: str, top: Config, values: list[tuple[Block, Any]]) -> None:
    """Set a key at the top level if all blocks agree on its value, and else in each."""
    if values and all(value == values[0][1] for _, value in values):
        top[key] = values[0][1]
    else:
        for block, value in values:
            block.keys[key] = value
