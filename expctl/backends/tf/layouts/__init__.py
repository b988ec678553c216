"""How the steps of sequences are laid out among the rows of a value."""
