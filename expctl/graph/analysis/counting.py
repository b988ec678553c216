"""What a network's criterion counts, against what `minibatch_size` counts."""

from expctl.graph.graph import Graph


def criterion_counts_apart(graph: Graph) -> bool:
    """Whether a minibatch's count of the criterion can differ from its count of samples.

    Samples are those of the longest stream. The criterion has as many only if it lies on the axis
    of every stream that training reads. The graph must be `reading` the data's streams.
    """
    if graph.criterion is None:
        return False
    roots = [*graph.reported, *(node.name for node in graph.precomputed)]
    streams = graph.inputs(roots, precomputed=False)
    return any(graph[name].axis != graph[graph.criterion].axis for name in streams)
