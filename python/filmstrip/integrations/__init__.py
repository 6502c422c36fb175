"""filmstrip's loaders in other training frameworks. Each module imports its own framework."""

from types import ModuleType

from packaging.version import Version

OLDEST = {"accelerate": "1.3", "timm": "1.0.15", "transformers": "4.57"}
"""The first release of each framework that filmstrip works with."""


def _require(framework: ModuleType) -> None:
    """Refuses a release that lacks the hooks that we use, since it would ignore them silently."""
    name, found = framework.__name__, framework.__version__
    if Version(found).release < Version(OLDEST[name]).release:
        raise ImportError(
            f"filmstrip.integrations.{name} needs {name} {OLDEST[name]} or later, not {found}: "
            f"pip install --upgrade {name}"
        )
