"""The keys that each action has to itself."""

from collections.abc import Callable
from dataclasses import dataclass

from expctl.importers.cntk.classic import Section, Value
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.variables import literal
from expctl.importers.cntk.network.description import Network

_SEPARATORS = {
    "prologue": "prologue",
    "epilogue": "epilogue",
    "sequencePrologue": "sequence_prologue",
    "sequenceEpilogue": "sequence_epilogue",
    "sequenceSeparator": "sequence_separator",
    "sampleSeparator": "sample_separator",
    "elementSeparator": "element_separator",
}


def node_names(value: Value, network: Network | None) -> list[str]:
    """Our names for nodes that the config names; each gets a line at the top of the network."""
    names = []
    for name in value.items():
        node = network.lookup(name) if network else None
        if network and node is None:
            raise value.error(f"the network has no node {name}")
        if network and node:
            network.named.append(node)
        names.append(network.add(node, name) if network and node else literal(name))
    return names


def _reading(keys: Keys) -> None:
    keys.take(
        {"minibatchSize": "minibatch_size"},
        lambda v: keys.variables.number(v) if len(v.numbers()) == 1 else v.numbers()[0],
    )
    keys.nonzero(epochSize="epoch_size")


def _traced(keys: Keys, network: Network | None) -> None:
    for kind in ("real", "category", "sparse"):
        if value := keys.section.find(f"traceNodeNames{kind}"):
            keys.setdefault("trace_nodes", {}).update(
                dict.fromkeys(node_names(value, network), kind)
            )


def _scoring(keys: Keys, network: Network | None) -> None:
    keys.take({"evalNodeNames": "eval_nodes"}, lambda value: node_names(value, network))
    extra = network.extra if network else {}
    if added := [*extra.get("evaluation", []), *extra.get("criterion", [])]:
        keys.setdefault("eval_nodes", [node.name for node in added])
    _reading(keys)
    keys.minibatch_logging()


def _test(keys: Keys, network: Network | None) -> None:
    _scoring(keys, network)
    _traced(keys, network)


def _cv(keys: Keys, network: Network | None) -> None:
    def interval(value: Value) -> list[float]:
        numbers = value.numbers()
        if len(numbers) == 3 and numbers[0] == 0:
            value.note("there is no model for epoch 0 here, so it starts with the next one")
            numbers[0] = numbers[1]
        return numbers

    _scoring(keys, network)
    keys.take({"crossValidationInterval": "interval"}, interval)
    keys.numbers(sleepTimeBetweenRuns="sleep_between_runs")


def _write(keys: Keys, network: Network | None) -> None:
    if writer := keys.section.section("writer"):
        kind = writer.find("writerType")
        advice = "give outputPath instead, then choose text, csv, npz, parquet or ctf"
        raise (kind or keys.section.need("writer")).error(
            f"{kind.raw if kind else 'it'} cannot be converted; {advice}"
        )
    keys.take({"outputNodeNames": "output_nodes"}, lambda value: node_names(value, network))
    if network and network.extra.get("output"):
        keys.setdefault("output_nodes", [node.name for node in network.extra["output"]])
    if network:
        network.written += [
            node for node in network.roots if node.name in keys.get("output_nodes", ())
        ]
    keys.section.need("outputPath")
    keys.paths(outputPath="output_path")
    keys.flags(writeSequenceKey="sequence_keys", nodeUnitTest="gradients")
    _reading(keys)
    _traced(keys, network)
    if section := keys.section.section("format"):
        layout = keys["format"] = Keys(section, keys.variables)
        layout.take({"type": "type"}, lambda value: value.text().lower())
        if "type" in layout:
            layout.paths(labelMappingFile="label_mapping_file")
        layout.flags(transpose="transpose")
        layout.take({"precisionFormat": "precision"}, Value.text)
        for theirs, ours in _SEPARATORS.items():
            if value := section.entries.get(theirs.lower()):
                value.used = True
                layout[ours] = literal(value.text())


def _train(keys: Keys, network: Network | None) -> None:
    sgd = keys.section.need_section("SGD")
    for key, role in (
        ("trainCriterionNodeName", "criterion"),
        ("evalCriterionNodeName", "evaluation"),
    ):
        if network and (value := sgd.find(key)):
            names = node_names(value, network)
            network.groups[role] = [node for node in network.roots if node.name in names]
    if network and not network.groups.get("criterion"):
        raise network.place.error("the network has no criterion node to train")


def _adapt(keys: Keys, network: Network | None) -> None:
    section, sgd = keys.section, keys.section.need_section("SGD")
    keys["original_model_path"] = keys.variables.model_path(section.need("origModelFileName"))
    kind = sgd.find("adaptationRegType")
    if kind and kind.choice({"none": False, "KL": True, "KLReg": True}):
        keys.take({"adaptationRegWeight": "kl_weight"}, keys.variables.number, sgd)
        keys.take(
            {"refNodeName": "reference_node"}, lambda value: "".join(node_names(value, network)[:1])
        )


def _dump_nodes(keys: Keys, network: Network | None) -> None:
    keys.take({"nodeNameRegex": "nodes"}, lambda value: literal(value.text()))
    if "nodes" not in keys:
        keys.take(
            {"nodeName": "nodes"},
            lambda v: None if v.text() == "__AllNodes__" else node_names(v, network),
        )
    keys.flags(printValues="print_values", printMetadata="print_metadata")
    keys.paths(outputFile="output_path")


def _plot(keys: Keys, _network: Network | None) -> None:
    drawn = keys.section.find("outputFile")
    keys.paths(**{"outputFile" if drawn else "outputDotFile": "output_path"})


def _svd(keys: Keys, _network: Network | None) -> None:
    keys.refuse("write its lines under keep", SVDConfig=None)
    ratio, pattern = keys.section.find("KeepRatio"), keys.section.need("NodeNameRegex")
    keys["keep"] = {pattern.text(): ratio.number() if ratio else 0.4}
    pattern.note("matched against our names of parameters, such as h.W; `dump_nodes` lists them")
    keys.numbers(AlignedSize="align")
    keys.take({"outputmodelPath": "output_model_path"}, keys.variables.model_path)


def _bnstat(keys: Keys, _network: Network | None) -> None:
    keys.take({"newModelPath": "output_model_path"}, keys.variables.model_path)
    size, count = keys.section.find("minibatchSize"), keys.section.find("itersPerNode")
    keys["epoch_size"] = (size.numbers()[0] if size else 40960) * (count.integer() if count else 30)


def _vocabulary(keys: Keys, _network: Network | None) -> None:
    keys.paths(inputFile="input_path")
    keys.numbers(vocabSize="vocab_size", nbrClass="classes", cutoff="cutoff")
    keys.paths(
        outputVocabFile="vocab_path",
        outputWord2Cls="word_to_class_path",
        outputCls2Index="class_to_index_path",
    )
    keys.refuse(
        "the marks are </s> and <unk>", beginSequence="</s>", endSequence="</s>", unk="<unk>"
    )
    keys.refuse("readers take the vocabulary file itself", outputMappingFile=None)


def _dbn(keys: Keys, _network: Network | None) -> None:
    keys.paths(dbnModelPath="dbn_path")
    keys.refuse("its layers are sigmoids", layerTypes="sigmoid")


def _label_map(keys: Keys, _network: Network | None) -> None:
    keys.section.need("section").note("labels are written in sorted order, not as they appear")


def _edit(keys: Keys, _network: Network | None) -> None:
    script = keys.section.find("editPath") or keys.section.need("action")
    raise script.error(
        "model editing (MEL) cannot be converted; write the steps of our edit action"
    )


@dataclass(frozen=True)
class Kind:
    """One of CNTK's actions."""

    name: str
    """Ours."""
    convert: Callable[[Keys, Network | None], None]
    data_set: str | None = None
    """What its reader reads."""
    has_model: bool = True

    @property
    def trains(self) -> bool:
        return self.name in ("train", "adapt")


KINDS: dict[str, Kind] = {
    **dict.fromkeys(("train", "trainRNN"), Kind("train", _train, "train")),
    "adapt": Kind("adapt", _adapt, "train"),
    **dict.fromkeys(("test", "eval"), Kind("test", _test, "test")),
    "cv": Kind("cv", _cv, "validation"),
    "write": Kind("write", _write, "test"),
    **dict.fromkeys(("dumpNode", "dumpNodes"), Kind("dump_nodes", _dump_nodes)),
    "plot": Kind("plot", _plot),
    "SVD": Kind("svd", _svd),
    "bnstat": Kind("bnstat", _bnstat, "train"),
    "writeWordAndClass": Kind("write_word_and_class", _vocabulary, has_model=False),
    "createLabelMap": Kind("create_label_map", _label_map, "test", has_model=False),
    "convertdbn": Kind("convert_dbn", _dbn),
    "exportdbn": Kind("export_dbn", _dbn),
    "edit": Kind("edit", _edit),
}


def kinds_of(section: Section) -> list[Kind]:
    given = section.find("action")
    spelled = {name.lower(): kind for name, kind in KINDS.items()}
    names = (given.items() if given else None) or ["train"]
    for name in names:
        if given and name.lower() not in spelled:
            raise given.error(f"{name} cannot be converted; known are {', '.join(KINDS)}")
    return [spelled[name.lower()] for name in names]
