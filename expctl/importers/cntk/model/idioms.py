"""Finds the functions that CNTK spells out in primitives, and that have one op here."""

from collections.abc import Mapping
from dataclasses import replace

from expctl.importers.cntk.model.network import Block, Function, Network

_CRITERIA = ("CrossEntropyWithSoftmax", "ClassificationError")
_TOTALS = {"aggregateLoss": "loss", "aggregateEvalMetric": "metric"}
_UNARY = ("Sequence::ReduceElements", "Sequence::Softmax", "Sequence::IsFirst", "Sequence::IsLast")


def with_idioms(network: Network) -> Network:
    functions = dict(network.functions)
    for output, function in network.functions.items():
        if function.op == "ToSequence":
            functions[output] = _sequential_convolution(function, network.functions)
    for block in network.blocks:
        if root := network.functions.get(block.output):
            inputs = _criterion_inputs(block, root, network)
            if block.layer in _UNARY:
                inputs = tuple(block.arguments.values())
            if inputs:
                functions[block.output] = replace(root, op=block.layer, inputs=inputs)
    return _without_totals(replace(network, functions=functions))


def _without_totals(network: Network) -> Network:
    """A trainer's checkpoint also sums its loss and its metric over the minibatch."""
    totals = {
        uid: function
        for uid in network.outputs
        if (function := network.functions.get(uid)) and function.name in _TOTALS and function.inputs
    }
    outputs = [totals[uid].inputs[0] if uid in totals else uid for uid in network.outputs]
    roles = {_TOTALS[function.name]: function.inputs[0] for function in totals.values()}
    return replace(network, outputs=outputs, roles=roles)


def _criterion_inputs(block: Block, root: Function, network: Network) -> tuple[str, ...]:
    """(z, labels), if the block is the usual criterion of a vector: something − labels · f(z)."""
    if block.layer not in _CRITERIA or root.op != "Minus" or not root.inputs:
        return ()
    product = network.functions.get(root.inputs[-1])
    if not product or product.op != "TransposeTimes" or not product.inputs:
        return ()
    labels = product.inputs[0]
    others = [uid for uid in block.arguments.values() if uid != labels]
    is_vector = len(network.shapes.get(labels, ())) == 1
    return (others[0], labels) if is_vector and len(others) == 1 else ()


def _sequential_convolution(packing: Function, functions: Mapping[str, Function]) -> Function:
    """The function that gives the lengths of the result also has the operands and the geometry."""
    lengths = packing
    for op in ("StopGradient", "ConvolutionSequenceShape"):
        earlier = functions.get(lengths.inputs[-1]) if lengths.inputs else None
        if not earlier or earlier.op != op:
            return packing
        lengths = earlier
    return replace(packing, op="SequentialConvolution", inputs=lengths.inputs, attrs=lengths.attrs)
