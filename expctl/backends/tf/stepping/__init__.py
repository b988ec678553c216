"""A network run one token at a time, with what it must remember between tokens."""
