"""OptimizedRNNStack: cuDNN's layers of recurrent cells, whose weights are one long tensor.

It holds each cell's input and recurrent matrices, [gates · size, inputs], and after all of those
each cell's two biases. Cells go layer by layer, the forward one first.
"""

from dataclasses import dataclass, replace

from expctl.graph.node import Node
from expctl.importers.cntk.model.assembly import Assembly, Value, Varies
from expctl.importers.cntk.model.ops.registry import Call, converts

_GATES = {"lstm": 4, "gru": 3, "rnnTanh": 1, "rnnReLU": 1}


@converts("OptimizedRNNStack")
def _stack(call: Call, x: Value, weights: Value) -> Value:
    net, kind, size = call.net, call["recurrentOp"], call["hiddenSize"]
    delays = ("past_value", "future_value")[: 1 + bool(call["bidirectional"])]
    numbers, stored = net.array(weights).ravel(), net.nodes[weights.node]
    width, cells = _GATES[kind] * size, call["numLayers"] * len(delays)
    cursors = {"matrix": 0, "bias": numbers.size - 2 * width * cells}
    matrices_end = cursors["bias"]

    def take(name: str, *inputs: int) -> Value:
        part, count = ("matrix", inputs[0] * width) if inputs else ("bias", width)
        start = cursors[part]
        cursors[part] += count
        array = numbers[start : start + count].reshape(width, *inputs).T
        attrs = {key: value for key, value in stored.attrs.items() if key != "shape"}
        return net.stored(stored.op, f"{stored.name}.{name}", array, **attrs)

    x = net.reshape(x, [x.size])
    for layer in range(1, call["numLayers"] + 1):
        results = []
        for delay in delays:
            cell = f"{'forward' if delay == 'past_value' else 'backward'}{layer}"
            W, R = take(f"{cell}.W", x.size), take(f"{cell}.R", size)
            now = net.op("add", net.op("matmul", x, W), take(f"{cell}.b"))
            results.append(_Cell(net, delay, size).run(kind, now, R, take(f"{cell}.b_recurrent")))
        x = net.concat(results, 0)
    if cursors["matrix"] != matrices_end:
        raise ValueError(weights.shape)
    return x


@dataclass(frozen=True)
class _Cell:
    net: Assembly
    delay: str
    size: int

    def run(self, kind: str, now: Value, R: Value, bias: Value) -> Value:
        op, before = self.net.op, self._state()
        past = op("add", op("matmul", before, R), bias)
        if kind == "lstm":
            h = self._lstm(op("add", now, past))
        elif kind == "gru":
            h = self._gru(self._gates(now), self._gates(past), before)
        else:
            h = op("tanh" if kind == "rnnTanh" else "relu", op("add", now, past))
        return self._keep(before, h)

    def _lstm(self, joined: Value) -> Value:
        op, before = self.net.op, self._state()
        enter, forget, candidate, leave = self._gates(joined)
        kept = op("multiply", op("sigmoid", forget), before)
        c = op("add", kept, op("multiply", op("sigmoid", enter), op("tanh", candidate)))
        return op("multiply", op("sigmoid", leave), op("tanh", self._keep(before, c)))

    def _gru(self, now: list[Value], past: list[Value], before: Value) -> Value:
        op = self.net.op
        reset, update = (op("sigmoid", op("add", now[i], past[i])) for i in (0, 1))
        candidate = op("tanh", op("add", now[2], op("multiply", reset, past[2])))
        return op("add", candidate, op("multiply", update, op("subtract", before, candidate)))

    def _gates(self, joined: Value) -> list[Value]:
        starts = range(0, joined.size, self.size)
        return [self.net.slice(joined, 0, start, start + self.size) for start in starts]

    def _state(self) -> Value:
        zero, shape = self.net.value(0).node, (self.size,)
        node = Node(f"~{len(self.net.nodes)}", self.delay, (zero, zero), {"shape": shape})
        return self.net.add(replace(node, shape=shape), Varies.BY_STEP)

    def _keep(self, state: Value, x: Value) -> Value:
        node = self.net.nodes[state.node]
        self.net.nodes[node.name] = replace(node, inputs=(x.node, node.inputs[1]))
        return x
