"""A CNTK network as a graph, and its translation into the `network` section."""
