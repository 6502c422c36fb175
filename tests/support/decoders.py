"""Two H.265 decoders that owe nothing to the core. Each gives (Y, Cb, Cr) planes."""

import ctypes
import ctypes.util
import functools
import os

import av
import numpy as np
import pytest


def packet_of(stream):
    """libavcodec reads past a packet's end, and only one that it allocates has room for that."""
    packet = av.Packet(len(stream))
    packet.update(stream)
    return packet


def libavcodec(stream):
    codec = av.CodecContext.create("hevc", "r")
    codec.options = {"err_detect": "explode"}
    (frame,) = [*codec.decode(packet_of(stream)), *codec.decode(None)]
    return [
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width].copy()
        for plane in frame.planes
    ]


find_library = functools.cache(ctypes.util.find_library)  # it starts a process


def libde265(stream):
    name = find_library("de265")
    if name is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs libde265")
    library = ctypes.CDLL(name)
    library.de265_new_decoder.restype = library.de265_get_next_picture.restype = ctypes.c_void_p
    library.de265_get_image_plane.restype = ctypes.POINTER(ctypes.c_uint8)
    decoder = ctypes.c_void_p(library.de265_new_decoder())
    try:
        library.de265_push_data(decoder, stream, len(stream), ctypes.c_int64(0), None)
        library.de265_flush_data(decoder)
        more = ctypes.c_int(1)
        while not (picture := library.de265_get_next_picture(decoder)):
            assert more.value, "libde265 gave no picture"
            assert library.de265_decode(decoder, ctypes.byref(more)) == 0
        assert library.de265_get_warning(decoder) == 0
        picture, planes = ctypes.c_void_p(picture), []
        for channel in range(3):
            pitch = ctypes.c_int()
            data = library.de265_get_image_plane(picture, channel, ctypes.byref(pitch))
            rows = np.ctypeslib.as_array(
                data, (library.de265_get_image_height(picture, channel), pitch.value)
            )
            planes.append(rows[:, : library.de265_get_image_width(picture, channel)].copy())
        return planes
    finally:
        library.de265_free_decoder(decoder)


def tiles_of(archive, row):
    """An image's tiles, read through pyarrow alone."""
    data, lengths = (archive.column(name)[row].as_py() for name in ("tiles", "tile_lengths"))
    ends = np.cumsum(lengths)
    return [data[end - length : end] for end, length in zip(ends, lengths, strict=True)]


def decode_alone(tile_format, tile, decoder=libavcodec):
    return decoder(tile_format.parameter_sets + b"\0\0\1" + tile)
