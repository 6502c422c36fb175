"""The plan: all that the native warp is told about one view of a batch."""

from dataclasses import dataclass

import torch

from filmstrip._warps import ELEMENTS, Filter, Warps

__all__ = ["WARP_DTYPES", "Filter", "Plan"]

WARP_DTYPES: tuple[torch.dtype, ...] = tuple(getattr(torch, name) for name in ELEMENTS)


@dataclass
class Plan(Warps):
    dtype: torch.dtype = torch.uint8  # one of WARP_DTYPES
