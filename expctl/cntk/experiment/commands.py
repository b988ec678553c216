"""From a config's commands to an experiment."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

from expctl.actions import ACTIONS
from expctl.cntk.classic import Section, Value
from expctl.cntk.experiment import streams
from expctl.cntk.experiment.actions import Kind, kinds_of
from expctl.cntk.experiment.checking import check_network
from expctl.cntk.experiment.keys import Keys
from expctl.cntk.experiment.readers import Reader, convert_reader
from expctl.cntk.experiment.settings import convert_settings
from expctl.cntk.experiment.sgd import convert_sgd
from expctl.cntk.experiment.truncation import truncate
from expctl.cntk.experiment.variables import Variables
from expctl.cntk.languages.brainscript_network import read_brainscript
from expctl.cntk.languages.ndl import read_ndl
from expctl.cntk.languages.preparation import Context, at
from expctl.cntk.languages.simple import read_simple
from expctl.cntk.network.description import Network
from expctl.cntk.network.writer import Names
from expctl.config.schema import Experiment
from expctl.core.streams import Array
from expctl.training.options import SgdOptions

_BUILDERS = (
    "SimpleNetworkBuilder",
    "NDLNetworkBuilder",
    "BrainScriptNetworkBuilder",
    "ExperimentalNetworkBuilder",
)
_BUILDING = ("train", "test", "write")
Config = dict[str, Any]


@dataclass
class Block:
    """One command."""

    section: Section
    kinds: list[Kind]
    keys: Keys
    network: Network | None = None
    """The one that it builds or loads, if this config describes it."""
    builds: bool = False
    model: Value | None = None
    readers: list[Reader] = field(default_factory=list)
    """Its `reader`, and then its `cvReader`."""
    sgd: Keys | None = None

    @property
    def trains(self) -> bool:
        return any(kind.trains for kind in self.kinds)


class Conversion:
    """Converts some of a config's blocks."""

    def __init__(self, config: Section) -> None:
        self.config = config
        directory = config.own("currentDirectory")
        if directory:
            config.sources.directory /= directory.text()
        self.variables = Variables(directory)
        constant = config.flag("forceConstantRandomSeed", False)
        self._seeds: Iterator[int] = repeat(1) if constant else count(1)
        self._trained: dict[str, Network] = {}
        self._blocks: list[Block] = []

    def experiment(
        self,
        listed: list[str],
        others: list[str],
        store: Callable[[str, Array], str],
        cntk_weights: bool,
    ) -> Config:
        """`listed` are the commands to run. See `Network.write` for the last two."""
        unique = {name.lower(): name for name in (*listed, *others)}
        sections = {key: self.config.need_section(name) for key, name in unique.items()}
        for section in sorted(
            sections.values(), key=lambda s: not any(k.trains for k in kinds_of(s))
        ):
            self._blocks.append(self._block(section))
        order = [section.name for section in sections.values()]
        self._blocks.sort(key=lambda block: order.index(block.section.name))
        taken = Names(Experiment.model_fields)
        names = {key: taken.claim(section.name) for key, section in sections.items()}
        top: Config = {"command": [names[name.lower()] for name in listed]}
        top |= convert_settings(self.config, list(sections.values()), self.variables)
        builders = [block for block in self._blocks if block.builds and block.network]
        networks = {
            b.network: b.network.write(store, cntk_weights=cntk_weights)
            for b in builders
            if b.network
        }
        self._place("model_path", top, self._model_paths())
        self._place_readers(top, networks)
        self._place(
            "network",
            top,
            [(block, networks[block.network]) for block in builders if block.network],
        )
        self._place("sgd", top, [(block, block.sgd) for block in self._blocks if block.sgd])
        top |= {names[block.section.name.lower()]: block.keys for block in self._blocks}
        variables = self.variables.needed_by(json.dumps(top))
        return {"command": top["command"], **({"vars": variables} if variables else {}), **top}

    def _block(self, section: Section) -> Block:
        block = Block(section, kinds_of(section), Keys(section, self.variables))
        sgd = section.need_section("SGD") if block.trains else None
        if any(kind.has_model for kind in block.kinds):
            block.model = (sgd or section).find("modelPath")
        data_set = next((kind.data_set for kind in block.kinds if kind.data_set), None)
        if data_set:
            reading = section
            if block.kinds[0].name == "create_label_map":
                reading = self.config.need_section(section.need("section").text())
            given = [reading.need_section("reader"), block.trains and section.section("cvReader")]
            block.readers = [convert_reader(reader, self.variables) for reader in given if reader]
        self._find_network(block)
        for kind in block.kinds:
            own = Keys(section, self.variables)
            kind.convert(own, block.network)
            if kind.data_set not in (None, data_set):
                own["data"] = data_set
            own.check(ACTIONS[kind.name])
            block.keys |= own
        actions = [kind.name for kind in block.kinds]
        own_keys = dict(block.keys)
        block.keys.clear()
        block.keys.update(action=actions if len(actions) > 1 else actions[0], **own_keys)
        for reader in block.readers if block.network else ():
            assert block.network
            streams.connect(reader, block.network)
        if sgd:
            parallel = self.config.flag("parallelTrain", True)
            block.sgd = convert_sgd(sgd, self.variables, block.network, parallel=parallel)
            truncate(block.sgd, block.readers[0])
            block.sgd.check(SgdOptions)
        return block

    def _find_network(self, block: Block) -> None:
        section, action = block.section, block.kinds[0].name
        key = (
            next(filter(None, map(section.find, _BUILDERS)), None) if action in _BUILDING else None
        )
        for network in self._trained.values():
            network.extra = {}
        if key:
            with at(key.place, key.key):
                block.network = self._build(key, block)
            block.builds = block.network not in self._trained.values()
            if not block.builds and block.trains:
                raise key.error(
                    "training on from a loaded model cannot be converted; use init_from"
                )
            if not block.builds:
                block.model = next(b.model for b in self._blocks if b.network is block.network)
        elif action == "train":
            raise section.place.error(f"{section.name} needs one of {', '.join(_BUILDERS[:3])}")
        elif origin := section.find("origModelFileName") if action == "adapt" else block.model:
            block.network = self._trained_at(origin.text(missing=str.lower))
            if block.network is None and action != "convert_dbn":
                origin.note("not trained by this config; `expctl import` converts a CNTK model")
        if block.trains and block.model and block.network:
            self._trained[_normal(block.model.text(missing=str.lower))] = block.network

    def _trained_at(self, path: str) -> Network | None:
        stem, _, epoch = _normal(path).rpartition(".")
        return self._trained.get(_normal(path)) or (
            self._trained.get(stem) if epoch.isdigit() else None
        )

    def _build(self, key: Value, block: Block) -> Network:
        context = Context(key, self.variables)
        if key.key.lower() == "simplenetworkbuilder":
            return read_simple(
                block.section.need_section(key.key), self.variables, lambda: self._word_classes(key)
            )
        if key.key.lower() == "ndlnetworkbuilder":
            return read_ndl(block.section.need_section(key.key), context, self._seeds)
        network = read_brainscript(context, self._trained_at)
        network.number_seeds(self._seeds)
        return network

    def _word_classes(self, builder: Value) -> str:
        files = (section.entries.get("outputword2cls") for section in self.config.children())
        file = next(filter(None, files), None)
        if file is None:
            builder.note(
                "set vars.word2cls to a file of each word's class, as write_word_and_class makes"
            )
        return self.variables.path(file) if file else self.variables.required("word2cls")

    def _model_paths(self) -> list[tuple[Block, Any]]:
        """A block that only evaluates the network that it describes has no model."""
        return [
            (
                block,
                None
                if block.builds and not block.trains
                else self.variables.model_path(block.model),
            )
            for block in self._blocks
            if block.model
        ] + [
            (block, None)
            for block in self._blocks
            if block.builds and not (block.trains or block.model)
        ]

    def _place(self, key: str, top: Config, values: list[tuple[Block, Any]]) -> None:
        """At the top level if all blocks agree, and else in each."""
        if values and all(value == values[0][1] for _, value in values):
            top[key] = values[0][1]
        else:
            for block, value in values:
                block.keys[key] = value

    def _place_readers(self, top: Config, networks: dict[Network, Config]) -> None:
        readers = []
        for block in self._blocks:
            data_sets = [
                *[kind.data_set for kind in block.kinds if kind.data_set][:1],
                "validation",
            ]
            sections = [
                streams.reader_section(reader, block.network, data_set)
                for reader, data_set in zip(block.readers, data_sets, strict=False)
            ]
            if len(sections) > 1:
                streams.add_validation(*sections)
            if sections:
                readers.append((block.keys, sections[0], block.trains))
            if block.builds and block.network:
                check_network(block.network, networks[block.network], sections[0])
        if shared := readers and streams.share(readers):
            top["reader"] = shared


def _normal(path: str) -> str:
    return path.replace("\\", "/")
