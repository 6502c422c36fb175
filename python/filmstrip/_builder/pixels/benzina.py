"""Decodes one of Benzina's samples: an MP4 file of one H.265 picture."""

from __future__ import annotations

import io

import av
import numpy as np
from PIL import Image

from filmstrip._builder.items import UnreadableError
from filmstrip._builder.pixels.guards import check_pixels
from filmstrip._builder.pixels.mp4 import INPUT_TRACK, read_sample, read_tracks

_TO_RGB = (
    *(1.0, 0.0, 1.402, -179.456),
    *(1.0, -0.344136, -0.714136, 135.458816),
    *(1.0, 1.772, 0.0, -226.816),
)


def decode_sample(data: bytes) -> Image.Image:
    """The full-size picture of a nested MP4 file, without its padding."""
    file = io.BytesIO(data)
    track = read_tracks(file, (INPUT_TRACK,)).get(INPUT_TRACK)
    if track is None or track.configuration is None or not (coded := read_sample(file, track, 0)):
        raise UnreadableError("it has no H.265 picture")
    check_pixels(*track.size)
    codec = av.CodecContext.create("hevc", "r")
    codec.extradata, codec.thread_count = track.configuration, 1
    codec.options = {"err_detect": "explode"}
    packet = av.Packet(len(coded))  # allocated by FFmpeg, with the padding that it reads into
    packet.update(coded)
    frames = [*codec.decode(packet), *codec.decode(None)]
    if not frames or frames[0].width < track.size[0] or frames[0].height < track.size[1]:
        raise UnreadableError("its H.265 picture is damaged")
    return _to_rgb(frames[0]).crop((0, 0, *track.size))


def _to_rgb(frame: av.VideoFrame) -> Image.Image:
    """Benzina's pictures are full-range BT.601, whatever their streams declare."""
    if len(frame.planes) != 3 or frame.format.components[0].bits != 8:
        raise UnreadableError(f"its picture is {frame.format.name}, not 8-bit YCbCr")
    planes = []
    for plane in frame.planes:
        rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
        image = Image.fromarray(rows[:, : plane.width])
        planes.append(image.resize((frame.width, frame.height), Image.Resampling.BILINEAR))
    return Image.merge("RGB", planes).convert("RGB", _TO_RGB)
