"""Seeds the global generators for the user's own code, and puts them back afterwards."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from filmstrip._loader.epochs import Order


def seeds(order: Order, purpose: int) -> list[int]:
    """A seed for each sample."""
    values: list[int] = order.draws(purpose).bits(1)[:, 0].tolist()
    return values


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))
    torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the GPUs too


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """The training loop's own random numbers go on as if nothing had been drawn in here."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
