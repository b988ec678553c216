"""Reads command blocks, and follows a network from the one that trains it to those that load it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

from expctl.actions import ACTIONS
from expctl.importers.cntk.classic import Section, Value
from expctl.importers.cntk.experiment.actions import Kind, kinds_of
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.readers import Reader, convert_reader
from expctl.importers.cntk.experiment.sgd import convert_sgd
from expctl.importers.cntk.experiment.streams import connect
from expctl.importers.cntk.experiment.truncation import truncate
from expctl.importers.cntk.experiment.variables import Variables
from expctl.importers.cntk.languages.brainscript_network import read_brainscript
from expctl.importers.cntk.languages.ndl_network import read_ndl
from expctl.importers.cntk.languages.preparation import Context, at
from expctl.importers.cntk.languages.simple import read_simple
from expctl.importers.cntk.network.description import Network
from expctl.training.options import SgdOptions

_BUILDERS = ("SimpleNetworkBuilder", "NDLNetworkBuilder", "BrainScriptNetworkBuilder")
_BUILDING = ("train", "test", "write")


@dataclass(eq=False)
class Block:
    """One command."""

    section: Section
    kinds: list[Kind]
    keys: dict[str, Any] = field(default_factory=dict)
    network: Network | None = None
    """The network that the block builds or loads, if this config describes it."""
    builds: bool = False
    model: Value | None = None
    readers: list[Reader] = field(default_factory=list)
    """The block's `reader`, and then its `cvReader`."""
    sgd: Keys | None = None

    @property
    def trains(self) -> bool:
        return any(kind.trains for kind in self.kinds)

    @property
    def data_set(self) -> str | None:
        return next((kind.data_set for kind in self.kinds if kind.data_set), None)


class BlockReader:
    def __init__(self, config: Section, variables: Variables) -> None:
        self._config, self._variables = config, variables
        constant = config.flag("forceConstantRandomSeed", False)
        self._seeds: Iterator[int] = repeat(1) if constant else count(1)
        self._trainers: dict[str, Block] = {}
        """By the path of their model."""

    def read(self, sections: list[Section]) -> list[Block]:
        blocks = [Block(section, kinds_of(section)) for section in sections]
        for block in sorted(blocks, key=lambda block: not block.trains):
            self._read_inputs(block)
            self._read_actions(block)
            if block.trains:
                self._read_training(block)
        return blocks

    def _read_inputs(self, block: Block) -> None:
        section = block.section
        if any(kind.has_model for kind in block.kinds):
            holder = section.need_section("SGD") if block.trains else section
            block.model = holder.find("modelPath")
        if block.kinds[0].name == "create_label_map":
            section = self._config.need_section(section.need("section").text())
        if block.data_set:
            given = [section.need_section("reader"), block.trains and section.section("cvReader")]
            block.readers = [convert_reader(reader, self._variables) for reader in given if reader]
        self._find_network(block)
        if block.network:
            for reader in block.readers:
                connect(reader, block.network)

    def _read_actions(self, block: Block) -> None:
        names = [kind.name for kind in block.kinds]
        block.keys["action"] = names if len(names) > 1 else names[0]
        for kind in block.kinds:
            own = Keys(block.section, self._variables)
            kind.convert(own, block.network)
            if kind.data_set not in (None, block.data_set):
                own["data"] = block.data_set
            own.check(ACTIONS[kind.name])
            block.keys |= own

    def _read_training(self, block: Block) -> None:
        section = block.section.need_section("SGD")
        parallel = self._config.flag("parallelTrain", True)
        block.sgd = convert_sgd(section, self._variables, block.network, parallel=parallel)
        truncate(block.sgd, block.readers[0])
        block.sgd.check(SgdOptions)
        if block.model:
            self._trainers[_normal(block.model.text(missing=str.lower))] = block

    def _find_network(self, block: Block) -> None:
        section, action = block.section, block.kinds[0].name
        keys = map(section.find, (*_BUILDERS, "ExperimentalNetworkBuilder"))
        if action in _BUILDING and (key := next(filter(None, keys), None)):
            with at(key.place, key.key):
                block.network = self._build(key, section)
            loaded = [b.model for b in self._trainers.values() if b.network is block.network]
            if loaded and block.trains:
                raise key.error(
                    "training on from a loaded model cannot be converted; use init_from"
                )
            block.builds = not loaded
            if loaded:
                block.model = loaded[0]
        elif action == "train":
            raise section.place.error(f"{section.name} needs one of {', '.join(_BUILDERS)}")
        elif origin := section.find("origModelFileName") if action == "adapt" else block.model:
            block.network = self._trained_at(origin.text(missing=str.lower))
            if block.network:
                block.network.extra = {}
            elif action != "convert_dbn":
                origin.note("not trained by this config; `expctl import` converts a CNTK model")

    def _trained_at(self, path: str) -> Network | None:
        stem, _, epoch = _normal(path).rpartition(".")
        block = self._trainers.get(_normal(path)) or (epoch.isdigit() and self._trainers.get(stem))
        return block.network if block else None

    def _build(self, key: Value, section: Section) -> Network:
        context = Context(key, self._variables)
        if key.key.lower() == "simplenetworkbuilder":
            builder = section.need_section(key.key)
            return read_simple(builder, self._variables, lambda: self._word_classes(key))
        if key.key.lower() == "ndlnetworkbuilder":
            return read_ndl(section.need_section(key.key), context, self._seeds)
        network = read_brainscript(context, self._trained_at)
        network.number_seeds(self._seeds)
        return network

    def _word_classes(self, builder: Value) -> str:
        for section in self._config.children():
            if file := section.entries.get("outputword2cls"):
                return self._variables.path(file)
        builder.note("set vars.word2cls to the word_to_class_path of write_word_and_class")
        return self._variables.required("word2cls")


def _normal(path: str) -> str:
    return path.replace("\\", "/")
