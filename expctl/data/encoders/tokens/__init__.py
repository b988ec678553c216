"""Free text as sequences of one-hot tokens."""
