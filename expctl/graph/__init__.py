"""Networks as plain values: expressions, ops, layers and the model file."""
