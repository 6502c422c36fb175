"""A PyTorch image loader that decodes H.265 archives on NVDEC, or on CPU threads."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from filmstrip import _pickles
from filmstrip._errors import (
    ArchiveError,
    ArchiveNotFoundError,
    ArgumentError,
    BuildError,
    DeviceError,
    Error,
    FilmstripWarning,
)

if TYPE_CHECKING:
    from filmstrip import operations, recipes, transforms
    from filmstrip._builder.building import build
    from filmstrip._builder.editing import edit
    from filmstrip._builder.extracting import extract
    from filmstrip._builder.merging import merge
    from filmstrip._folder import ImageFolder
    from filmstrip._loader.dataset import Dataset
    from filmstrip._loader.loader import DataLoader
    from filmstrip._loader.order.buckets import BucketSampler
    from filmstrip._loader.order.samplers import Sampler
    from filmstrip._loader.prefetcher import Prefetcher

__version__ = "0.2.0"

__all__ = [
    "ArchiveError",
    "ArchiveNotFoundError",
    "ArgumentError",
    "BucketSampler",
    "BuildError",
    "DataLoader",
    "Dataset",
    "DeviceError",
    "Error",
    "FilmstripWarning",
    "ImageFolder",
    "Prefetcher",
    "Sampler",
    "build",
    "edit",
    "extract",
    "merge",
    "operations",
    "recipes",
    "transforms",
]

_pickles.install()

# These load at first use, so that building an archive never imports torch.
_SUBMODULES = ("operations", "recipes", "transforms")
_HOMES = {
    "BucketSampler": "_loader.order.buckets",
    "DataLoader": "_loader.loader",
    "Dataset": "_loader.dataset",
    "ImageFolder": "_folder",
    "Prefetcher": "_loader.prefetcher",
    "Sampler": "_loader.order.samplers",
    "build": "_builder.building",
    "edit": "_builder.editing",
    "extract": "_builder.extracting",
    "merge": "_builder.merging",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return _import_module(f"{__name__}.{name}")
        if name in _HOMES:
            return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
