"""Making archives, joining them and taking them apart. Nothing here imports torch."""

from filmstrip._builder.building import build

__all__ = ["build"]
