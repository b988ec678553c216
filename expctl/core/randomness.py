"""Explicit randomness: every draw is keyed by the seed, its purpose and a position."""

import hashlib

import numpy as np

from expctl.core.streams import Array


def key(*parts: int | str) -> int:
    """64 well-mixed bits that depend on nothing but the parts."""
    text = "\0".join(str(part) for part in parts)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def generator(seed: int, *purpose: int | str) -> np.random.Generator:
    """A fresh generator, such as `generator(seed, "shuffle", pass_number)`."""
    return np.random.Generator(np.random.PCG64(key(seed, *purpose)))


def keys_for(seed: int, purpose: str, positions: Array) -> Array:
    """32 random bits for each position: the high half of SplitMix64's output there."""
    bits = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(
        key(seed, purpose)
    )
    high: Array = (mixed(bits) >> np.uint64(32)).astype(np.uint32)
    return high


def mixed(bits: Array) -> Array:
    """SplitMix64's scrambling of 64-bit numbers, without its last shift."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    scrambled: Array = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return scrambled
