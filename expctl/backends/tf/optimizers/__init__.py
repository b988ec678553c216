"""The training step in TensorFlow: gradients, the chains that apply them, and their loop."""
