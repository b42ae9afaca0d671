"""Random numbers as pure functions of their keys, so that no draw depends on batch, process or order."""

import numpy as np


def mix(seeds: np.ndarray | int, *keys: np.ndarray | int) -> np.ndarray:
    """Derive independent non-negative seeds from `seeds` and `keys`, with SplitMix64's scrambler."""
    state = np.atleast_1d(seeds).astype(np.uint64)
    for key in keys:
        state = (state + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(key).astype(np.uint64)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(1)).astype(np.int64)


def uniform(seeds: np.ndarray, key: np.ndarray | int) -> np.ndarray:
    """One number in [0, 1) for each seed."""
    return (mix(seeds, key) >> 10) / 2**53
