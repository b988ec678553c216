"""Refuses a network that needs its criteria to be sums over the minibatch."""

from expctl.importers.cntk.network import operations
from expctl.importers.cntk.network.tensors import made_by, stream
from expctl.importers.cntk.network.terms import Node, Unsupported
from expctl.importers.cntk.network.walking import is_delay, reporting

_STATISTICS = {"mean", "inv_std", "log_prior"}


def check_sums(nodes: list[Node]) -> None:
    """CNTK's criteria are sums over the minibatch, ours are per sample.

    That makes no difference as long as they are only scaled, or added to each other.
    """
    sums: set[Node] = set()
    varying: set[Node] = set()
    for node in nodes:
        function = node.attributes.get("function")
        reads_data = made_by(node, stream) or is_delay(node) or varying.intersection(node.inputs)
        if reads_data and function not in _STATISTICS:
            varying.add(node)
        summed = [x in sums for x in node.inputs]
        fixed = [x not in varying for x in node.inputs]
        if function in ("+", "-", "negative") or made_by(node, operations.same):
            linear = all(summed)
        else:
            scales = function == "*" or made_by(node, operations.times)
            linear = (scales and any(fixed)) or (function == "/" and fixed[1])
        if any(summed) and not linear:
            with reporting(node):
                raise Unsupported(
                    "works on a criterion's sum over the minibatch; here criteria are per sample, "
                    "so they can only be scaled and added to each other"
                )
        if any(summed) or (node in varying and node.totals):
            sums.add(node)
