"""Random numbers that depend on a sample's key alone.

A key is a hash of the seed, the epoch and the sample's position in the epoch. Nothing is carried
from one sample to the next, so batch size, thread count and resuming cannot change a draw.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

_MASK = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15  # this and the multipliers below are SplitMix64's
_FEISTEL_ROUNDS = 6


def _mix(z: NDArray[Any]) -> NDArray[Any]:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return np.asarray(z ^ (z >> 31))


def hash_integers(*values: int) -> int:
    """A 64-bit hash of the values, in order."""
    state = np.zeros(1, np.uint64)
    for value in values:
        state = _mix(state + ((int(value) + _GOLDEN) & _MASK))
    return int(state[0])


def permuted(values: NDArray[Any], counts: NDArray[Any], keys: NDArray[np.uint64]) -> NDArray[Any]:
    """Where a random permutation of `range(count)` sends each value. Its key chooses it.

    It is a Feistel network on enough bits, applied again while the result is too large.
    """
    halves = ((np.frexp(np.maximum(counts - 1, 1))[1] + 1) // 2).astype(np.uint64)
    result, at = values.astype(np.uint64), np.arange(len(values))
    while len(at):
        half, key = halves[at], keys[at]
        mask = (np.uint64(1) << half) - np.uint64(1)
        left, right = result[at] >> half, result[at] & mask
        for number in range(_FEISTEL_ROUNDS):
            left, right = right, left ^ (_mix((right * 8 + number) * _GOLDEN + key) & mask)
        result[at] = left << half | right
        at = at[result[at].view(np.int64) >= counts[at]]
    return result.view(np.int64)


class Draws:
    """One stream of random numbers for each sample of a batch.

    Each call moves every stream on by the same amount. A step whose number of calls depends on
    the batch must therefore make them on a `fork`, or it would shift the draws of later steps.
    """

    def __init__(self, keys: NDArray[np.uint64], drawn: int = 0) -> None:
        self.keys = keys
        self._drawn = drawn

    @classmethod
    def at(cls, seed: int, positions: ArrayLike) -> Draws:
        """The streams of the samples at `positions` under a 64-bit seed."""
        return cls(_mix(np.asarray(positions).astype(np.uint64) * _GOLDEN + seed))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, samples: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Draws:
        """A copy of some samples' streams, as they stand now."""
        return Draws(self.keys[samples], self._drawn)

    def bits(self, count: int) -> NDArray[np.uint64]:
        """64 random bits, shaped (samples, count)."""
        steps = np.arange(self._drawn + 1, self._drawn + count + 1, dtype=np.uint64)
        self._drawn += count
        return _mix(self.keys[:, None] + steps * _GOLDEN)

    def fork(self) -> Draws:
        """Independent streams, for the price of one draw."""
        return Draws(self.bits(1)[:, 0])

    def random(self, count: int) -> NDArray[np.float64]:
        """Uniform on [0, 1), shaped (samples, count)."""
        return (self.bits(count) >> 11).view(np.int64) * np.float64(2.0**-53)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> NDArray[np.float64]:
        """One value a sample, uniform on [low, high)."""
        return np.add(low, np.subtract(high, low) * self.random(1)[:, 0])

    def integers(self, high: ArrayLike) -> NDArray[np.int64]:
        """One value a sample, uniform on 0 to high - 1."""
        return np.multiply(high, self.random(1)[:, 0]).astype(np.int64)

    def normal(self) -> NDArray[np.float64]:
        """One value a sample, from the standard normal distribution."""
        length = np.sqrt(-2 * np.log1p(-self.uniform()))
        return np.asarray(length * np.cos(self.uniform(0, 2 * np.pi)))

    def chance(self, probability: float) -> NDArray[np.bool_]:
        """One value a sample, true with the given probability."""
        return self.random(1)[:, 0] < probability


def global_draws(count: int = 1) -> Draws:
    """`count` copies of one stream, keyed from torch's global generator."""
    return Draws(np.full(count, int(torch.randint(2**63 - 1, (), device="cpu")), np.uint64))
