"""x265, set up as filmstrip 0.1 had it. Archives that it wrote are in use, and it is the yardstick
of our own encoder."""

from fractions import Fraction

import av
import numpy as np

from filmstrip._archive import TileFormat

# One IDR slice a tile, at one QP, and no filter that reaches across tiles. One thread and no delay.
COMMON = (
    "keyint=1:bframes=0:ctu=32:sao=0:no-deblock=1:wpp=0:info=0:ipratio=1:aq-mode=0:"
    "rc-lookahead=0:pools=none:frame-threads=1:log-level=none:"
    "range=full:colormatrix=smpte170m:chromaloc=1"
)
EFFORTS = {
    "normal": ("medium", "psy-rd=1.5:rdoq-level=0:signhide=1"),
    "fast": ("ultrafast", "psy-rd=0:min-cu-size=32"),
}
START_CODE = b"\0\0\1"


class X265:
    """An encoder of tiles, each of which is its Y, Cb and Cr end to end."""

    def __init__(self, width, height, qp, effort="normal"):
        preset, tuning = EFFORTS[effort]
        self._codec = av.CodecContext.create("libx265", "w")
        self._codec.width, self._codec.height, self._codec.pix_fmt = width, height, "yuv420p"
        self._codec.time_base = Fraction(1, 25)
        self._codec.options = {"preset": preset, "x265-params": f"{COMMON}:{tuning}:qp={qp}"}
        self._count = 0
        *sets, filler = self._nal_units(np.full((height * 3 // 2, width), 128, np.uint8))
        stream = b"".join(b"\0" + START_CODE + unit for unit in sets)
        self.tile_format = TileFormat(width, height, stream, filler)

    def encode(self, tile):
        return self._nal_units(tile)[-1]

    def _nal_units(self, tile):
        frame = av.VideoFrame.from_ndarray(tile, format="yuv420p")
        frame.pts = self._count
        self._count += 1
        (packet,) = self._codec.encode(frame)
        # No NAL unit ends in a zero byte: such bytes belong to the next start code.
        return [unit.rstrip(b"\0") for unit in bytes(packet).split(START_CODE)[1:]]
