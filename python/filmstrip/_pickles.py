"""Opens the pickles of earlier releases, which name classes by modules that have since moved.

Classes now pickle under their public names, so the table grows no further.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each module that is gone, and the modules that now hold its classes.
_MOVED = {
    "filmstrip._loader.buckets": ["filmstrip._loader.order.buckets"],
    "filmstrip._loader.sampler": ["filmstrip._loader.order.samplers"],
    "filmstrip._loader.shares": ["filmstrip._loader.order.samplers"],
    "filmstrip.transforms._buckets": ["filmstrip.transforms"],
    "filmstrip.transforms._crops": ["filmstrip.transforms"],
    "filmstrip.transforms._effects": ["filmstrip.transforms"],
    "filmstrip.transforms._policies": ["filmstrip.transforms", "filmstrip.recipes"],
    "filmstrip.transforms._resizes": ["filmstrip.transforms"],
    "filmstrip.transforms._warps": ["filmstrip.transforms"],
}


class _MovedModule(ModuleType):
    """Stands in `sys.modules`, and imports nothing until a pickle asks it for a class."""

    def __getattr__(self, name: str) -> Any:
        if name[:1].isupper():
            for module in map(import_module, _MOVED[self.__name__]):
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def install() -> None:
    """Makes the old modules importable."""
    sys.modules.update({name: _MovedModule(name) for name in _MOVED})
