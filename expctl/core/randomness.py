"""Explicit randomness: every draw is keyed by the seed, its purpose and a position."""

import hashlib

import numpy as np


def key(*parts: int | str) -> int:
    """64 well-mixed bits that depend on nothing but the parts."""
    text = "\0".join(str(part) for part in parts)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def generator(seed: int, *purpose: int | str) -> np.random.Generator:
    """A fresh generator, such as `generator(seed, "shuffle", sweep)`."""
    return np.random.Generator(np.random.PCG64(key(seed, *purpose)))
