"""How TensorFlow runs a loop of the graph, forwards and backwards."""
