"""The earlier home of `Sampler`, until its importers have moved."""

from filmstrip._loader.order.samplers import Sampler

__all__ = ["Sampler"]
