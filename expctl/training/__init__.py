"""Training and scoring: the epoch loop, automatic rates and checkpoints."""
