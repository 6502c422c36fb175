"""Encodes each tile as an H.265 picture of its own, with x265."""

from __future__ import annotations

from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray

from filmstrip._archive import TileFormat
from filmstrip._builder.options import BLOCK
from filmstrip._errors import BuildError

# The splice depends on these: one IDR slice a tile, and no filter that reaches across tiles.
_SPLICEABLE = f"keyint=1:bframes=0:ctu={BLOCK}:sao=0:no-deblock=1:wpp=0:info=0"
# One thread and no delay: a tile's bytes come back at once, and depend on that tile alone.
_IMMEDIATE = "rc-lookahead=0:pools=none:frame-threads=1:log-level=none"
_ONE_QP = "ipratio=1:aq-mode=0"
_COLOUR = "range=full:colormatrix=smpte170m:chromaloc=1"

EFFORTS = {
    # psy-rd keeps fine texture, which a network misses more than PSNR does. RDOQ removes it.
    "normal": ("medium", "psy-rd=1.5:rdoq-level=0:signhide=1"),
    # Most of an encoder's time goes on trying block sizes.
    "fast": ("ultrafast", f"psy-rd=0:min-cu-size={BLOCK}"),
}
"""x265's preset, and what is changed in it. benchmarks/quality.py measures the choices."""

_START_CODE = b"\0\0\1"
_FIRST_PARAMETER_SET_TYPE = 32


def _parameters(qp: int, effort: str) -> dict[str, str]:
    preset, tuning = EFFORTS[effort]
    groups = (_SPLICEABLE, _IMMEDIATE, _ONE_QP, _COLOUR, tuning, f"qp={qp}")
    return {"preset": preset, "x265-params": ":".join(groups)}


class TileEncoder:
    """One x265 encoder. It serves one thread."""

    def __init__(self, width: int, height: int, qp: int, effort: str) -> None:
        if "libx265" not in av.codecs_available:
            raise BuildError("this PyAV has no x265: install PyPI's, with `pip install -U av`")
        self._codec = av.CodecContext.create("libx265", "w")
        assert isinstance(self._codec, av.VideoCodecContext)
        self._codec.width, self._codec.height, self._codec.pix_fmt = width, height, "yuv420p"
        self._codec.time_base = Fraction(1, 25)
        self._codec.options = _parameters(qp, effort)
        self._count = 0
        grey = np.full((height * 3 // 2, width), 128, np.uint8)
        self.tile_format = TileFormat(width, height, *self._encode(grey))

    def encode(self, tile: NDArray[np.uint8]) -> bytes:
        """The slice NAL unit of a tile, given as its Y, Cb and Cr planes end to end."""
        return self._encode(tile)[1]

    def _encode(self, tile: NDArray[np.uint8]) -> tuple[bytes, bytes]:
        frame = av.VideoFrame.from_ndarray(tile, format="yuv420p")
        frame.pts = self._count
        self._count += 1
        (packet,) = self._codec.encode(frame)
        # No NAL unit ends in a zero byte: such bytes belong to the next start code.
        *sets, unit = (unit.rstrip(b"\0") for unit in bytes(packet).split(_START_CODE)[1:])
        assert all(other[0] >> 1 >= _FIRST_PARAMETER_SET_TYPE for other in sets)
        return b"".join(b"\0" + _START_CODE + other for other in sets), unit
