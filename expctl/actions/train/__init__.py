"""The action `train`, and what `adapt` shares with it."""
