"""`SimpleNetworkBuilder`: standard networks from a list of layer sizes, with CNTK's node names."""

from collections.abc import Callable
from itertools import count

from expctl.importers.cntk.classic import Section, Value
from expctl.importers.cntk.experiment.variables import Variables
from expctl.importers.cntk.library import LIBRARY, core, leaves
from expctl.importers.cntk.library.core import each
from expctl.importers.cntk.library.recurrent import GATES, Cell, called
from expctl.importers.cntk.library.sequences import START, delayed
from expctl.importers.cntk.library.values import Lazy, as_macro
from expctl.importers.cntk.network import layers, operations
from expctl.importers.cntk.network.description import Network
from expctl.importers.cntk.network.terms import ONE, ZERO, Const, Node, Word

_ACTIVATIONS = {"Sigmoid": "sigmoid", "RectifiedLinear": "relu", "Tanh": "tanh", "None": ""}
_CRITERIA = ("CrossEntropyWithSoftmax", "SquareError", "Logistic")
_ERRORS = {"ClassificationError": "ClassificationError", "ErrorPrediction": "ClassificationError"}
_KINDS = {
    "SIMPLENET": "",
    "SIMPLERNN": "rnn",
    "CLASSLM": "rnn",
    "LSTM": "lstm",
    "CLASSLSTM": "lstm",
}
MAX_LAYERS = 1000


class _Builder:
    def __init__(self, section: Section, variables: Variables) -> None:
        self.section, self.variables = section, variables
        self.nodes: dict[str, Node] = {}
        self.network = Network(section.place, lambda name: self.nodes.get(name.lower()))
        self.seeds = count(1)
        self.init = "uniform" if section.flag("uniformInit", True) else "gaussian"
        self.scale = self.number("initValueScale", 1)
        self.sizes = self._sizes(section.need("layerSizes"))

    def _sizes(self, given: Value) -> list[Const]:
        sizes = [Const(n) for n in given.numbers()]
        if not 2 <= len(sizes) <= MAX_LAYERS or any(n.integer() < 1 for n in sizes):
            raise given.error(
                f"needs 2 to {MAX_LAYERS:,} sizes above 0, from the input's to the output's"
            )
        words = given.raw.split(":")
        for i, word in enumerate(words if len(words) == len(sizes) else []):
            if word.count("$") == 2 and (found := given.variable(word.strip()[1:-1])):
                sizes[i] = Const(sizes[i].value, Word(self.variables.reference(found)))
        return sizes

    def number(self, key: str, default: float) -> Const:
        value = self.section.find(key)
        return Const(value.number() if value else default)

    def name(self, name: str, node: Node, *roles: str) -> Node:
        node.place, node.construct = self.section.place, self.section.name
        self.network.add(node, name)
        self.nodes[name.lower()] = node
        node.tags.update(roles)
        return node

    def drawn(self, name: str, *dims: Const) -> Node:
        seed = next(self.seeds)
        node = leaves.tensor(
            Const(dims), init=self.init, initValueScale=self.scale, randomSeed=seed
        )
        self.nodes[name.lower()] = called(name, node)
        return node

    def activated(self, x: Node, layer: int) -> Node:
        given = self.section.find("layerTypes")
        types = (given and given.items()) or ["Sigmoid"]
        spelled = {key.lower(): function for key, function in _ACTIVATIONS.items()}
        word = types[min(layer, len(types) - 1)]
        if given and word.lower() not in spelled:
            raise given.error(f"{word} is none of {', '.join(_ACTIVATIONS)}")
        return each(spelled[word.lower()], x) if spelled[word.lower()] else x

    def dropped(self, x: Node) -> Node:
        if not self.section.flag("addDropoutNodes", False):
            return x
        return self.name(f"Drop{x.name}", each("dropout", x))

    def dense(self, name: str, x: Node, layer: int, *bias: Node) -> Node:
        w = self.drawn(name, self.sizes[layer + 1], self.sizes[layer])
        return layers.dense(w, x, *bias)

    def bias(self, layer: int) -> Node:
        node = self.nodes[f"b{layer}"] = leaves.bias(self.sizes[layer + 1])
        return called(f"B{layer}", node)

    def feed_forward(self, x: Node, layer: int) -> Node:
        return self.activated(self.dense(f"W{layer}", x, layer, self.bias(layer)), layer)

    def recurrent_layers(self) -> list[float]:
        given = self.section.find("recurrentLayer")
        return given.numbers() if given else []

    def rnn(self, x: Node, layer: int) -> Node:
        """A layer of an RNN. Only a first one that is not recurrent has a bias, which is drawn."""
        size, now = self.sizes[layer + 1], self.dense(f"U{layer}", x, layer)
        if layer + 1 not in self.recurrent_layers():
            if layer > 0:
                raise self.section.place.error(
                    "recurrentLayer must list every layer after the first"
                )
            return self.activated(each("+", now, self.drawn("B0", size)), 0)
        before = delayed(
            "past_value", Lazy(lambda: h), self.number("defaultHiddenActivity", 0.1), size
        )
        past = operations.times(self.drawn(f"W{layer}", size, size), before)
        h: Node = self.activated(each("+", now, past), 0)
        return h

    def lstm(self, x: Node, layer: int) -> Node:
        for key in ("constInputGateValue", "constForgetGateValue", "constOutputGateValue"):
            if self.section.flag(key, False):
                raise self.section.need(key).error("cannot be converted")
        kinds = self.section.find("layerTypes")
        if kinds and [kind.lower() for kind in kinds.items()[:1]] != ["sigmoid"]:
            raise kinds.error("the gates of an LSTM can only be Sigmoid")
        return as_macro("LSTM", self._lstm, x=x, dim=self.sizes[layer + 1])

    def _lstm(self, x: Node, dim: Const) -> Node:
        w = {name: self.drawn(name, dim, ZERO) for name in ("WXO", "WXI", "WXF", "WXC")}
        for name in ("WHI", "WCI", "WHF", "WCF", "WHO", "WCO", "WHC"):
            w[name] = self.drawn(name, dim, dim if name[1] == "H" else ONE)
        keys = ("inputGateInitVal", None, "forgetGateInitVal", "outputGateInitVal")
        starts = [self.number(key, -1) if key else ZERO for key in keys]

        def gate(index: int, before: Node) -> Node:
            letter = GATES[index].upper()
            bias = called(f"b{GATES[index]}", leaves.tensor(dim, initValue=starts[index]))
            now = each("+", operations.times(w[f"WX{letter}"], x), bias)
            return each("+", now, operations.times(w[f"WH{letter}"], before))

        start = self.number("defaultHiddenActivity", START.value)
        cell = Cell(gate, lambda index: w[f"WC{GATES[index].upper()}"], initial=(start, start))
        return cell.loop(dim, dim)[0]

    def hidden(self, kind: str, classes: bool) -> Node:
        x, first = self.name("features", leaves.input_(self.sizes[0])), 0
        if self.section.flag("applyMeanVarNorm", False):
            x = self.name("MVNormalizedFeatures", each("normalize", x))
        order = self.number("lookupTableOrder", 0).value if kind == "lstm" else 0
        if order not in (0, 1) or (order and len(self.sizes) < 4):
            raise self.section.need("lookupTableOrder").error(
                "can be 0, or 1 with two hidden sizes"
            )
        if order:
            table = self.drawn("E0", self.sizes[1], self.sizes[0])
            x, first = self.dropped(self.name("LookupTable", layers.embedding(table, x))), 1
        for layer in range(first, len(self.sizes) - 2):
            opens = kind == "lstm" and layer == first
            loops = kind == "lstm" and (opens or classes or layer in self.recurrent_layers())
            make = self.lstm if loops else self.rnn if kind == "rnn" else self.feed_forward
            x = self.name(f"H{layer + 1}", make(x, layer))
            x = x if opens else self.dropped(x)
        return x

    def scored(self, h: Node, kind: str) -> None:
        last = len(self.sizes) - 2
        z = self.dense(f"W{last}", h, last, *([] if kind else [self.bias(last)]))
        self.name("outputs" if kind else "HLast", z)
        labels = self.name("labels", leaves.input_(self.sizes[-1]))
        choices = {name: name for name in _CRITERIA}
        criterion = self.section.need("trainingCriterion").choice(choices)
        metric = self.section.need("evalCriterion").choice(choices | _ERRORS)
        names = (criterion, metric.replace("Class", "EvalClass"))
        if kind == "rnn":
            names = ("criterion", "eval")
        self.name(names[0], LIBRARY[criterion].of(labels, z), "criterion")
        if metric != criterion:
            self.name(names[1], LIBRARY[metric].of(labels, z), "evaluation")
        if self.section.flag("needPrior", False) and kind != "rnn":
            prior = self.name("LogOfPrior", each("log_prior", labels))
            self.name("ScaledLogLikelihood", each("-", z, prior), "output")
        else:
            z.tags.add("output")
        self.name("PosteriorProb", operations.normaliser(z, function="softmax"))

    def scored_by_class(self, h: Node, kind: str, word_classes: str) -> None:
        """CNTK's labels hold a word's number and class; ours are one-hot."""
        for key in ("trainingCriterion", "evalCriterion"):
            self.section.need(key).choice({"ClassCrossEntropyWithSoftmax": None})
        self.section.find("vocabSize")
        w = self.drawn(f"W{len(self.sizes) - 2}", self.sizes[-2], self.sizes[-1])
        classes = Const(self.section.need("nbrClass").integer())
        weights = self.drawn("WeightForClassPostProb", classes, self.sizes[-2])
        scores = self.name("ClassPostProb", layers.dense(weights, h))
        labels = self.name("labels", leaves.input_(self.sizes[-1]))
        criterion = core.total(operations.class_based(labels, h, w, scores, classes=word_classes))
        self.name("TrainNodeClassBasedCrossEntropy", criterion, "criterion")
        if kind == "lstm":
            self.name("outputs", operations.transpose_times(w, h), "output")
        else:
            criterion.tags.add("output")


def read_simple(section: Section, variables: Variables, word_classes: Callable[[], str]) -> Network:
    """`word_classes` gives the path of the file that holds each word's class."""
    builder, given = _Builder(section, variables), section.find("rnnType")
    kind = given.choice(_KINDS) if given else ""
    classes = bool(given and given.text().upper().startswith("CLASS"))
    for key in ("dbnModelPath", "outputLayerSize", "directConnect"):
        if value := section.own(key):
            raise value.error("cannot be converted")
    h = builder.hidden(kind, classes)
    if classes:
        builder.scored_by_class(h, kind, word_classes())
    else:
        builder.scored(h, kind)
    builder.network.close()
    return builder.network
