"""scikit-build-core's backend, which also fetches NVIDIA's compiler where the machine has none."""

import os
import platform
import shutil
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

_COMPILER = ("cuda-nvcc", "cuda-crt", "cuda-runtime", "cuda-cccl", "nvvm")


def _compiler_requirements() -> list[str]:
    if platform.system() != "Linux" or os.environ.get("CUDACXX") or shutil.which("nvcc"):
        return []
    return [f"nvidia-{part}==13.0.*" for part in _COMPILER]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *_compiler_requirements()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_editable(config_settings), *_compiler_requirements()]
