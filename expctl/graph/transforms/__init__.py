"""Changes to a graph or a model that give another."""
