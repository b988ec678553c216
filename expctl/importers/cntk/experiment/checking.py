"""Checks a written network as a run would, and finds its problems' places in the config."""

from typing import Any

from expctl.core.errors import Problem, Refusal
from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from expctl.graph.graph import Graph
from expctl.graph.language.builder import build_graph
from expctl.graph.options import NetworkOptions
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.network.description import Network


def check_network(network: Network, section: dict[str, Any], reader: Keys) -> Graph:
    resolved = reader.variables.resolved
    streams = Source(ReaderOptions.model_validate(resolved(reader)), "float").declared()
    for given in network.inputs():
        if given.name in network.reads and given.name not in streams:
            raise reader.section.place.error(
                f"{reader.section.name} has no stream {given.spelling}"
            )
    try:
        return build_graph(NetworkOptions.model_validate(resolved(section)), streams)
    except Refusal as refusal:
        raise Refusal(_placed(problem, network) for problem in refusal.problems) from None


def _placed(problem: Problem, network: Network) -> Problem:
    name = problem.key.removeprefix("network.").removeprefix("nodes.")
    node = network.lines.get(name.partition(".")[0])
    place = node.place if node and node.place else network.place
    return Problem(str(place), f"{name}, once converted: {problem.message}")
