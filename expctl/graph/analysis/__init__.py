"""Facts that follow from a graph: what it predicts, counts and prefers."""
