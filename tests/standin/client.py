"""A bare client of the driver, with which the stand-in's own tests break one rule at a time."""

import ctypes
import struct
from ctypes import CFUNCTYPE, byref, c_int, c_size_t, c_uint, c_void_p

import av
import numpy as np

WIDTH, HEIGHT = 160, 192
END_OF_PICTURE = 8
_CALLBACK = CFUNCTYPE(c_int, c_void_p, c_void_p)


def encoded_picture(seed, height=HEIGHT):
    """One H.265 picture of noise with its parameter sets, and its luma as PyAV decodes it."""
    encoder = av.CodecContext.create("libx265", "w")
    encoder.width, encoder.height, encoder.pix_fmt = WIDTH, height, "yuv420p"
    options = "log-level=none:bframes=0:pools=none:frame-threads=1:info=0"
    encoder.options = {"preset": "ultrafast", "x265-params": options}
    planes = np.random.default_rng(seed).integers(0, 256, (height * 3 // 2, WIDTH), np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
    (packet,) = [*encoder.encode(frame), *encoder.encode(None)]
    decoder = av.CodecContext.create("hevc", "r")
    (decoded,) = [*decoder.decode(packet), *decoder.decode(None)]
    return bytes(packet), decoded.to_ndarray()[:height]


def record(size, *fields):
    """A zeroed struct, with `fields` as (offset, format, values...)."""
    buffer = ctypes.create_string_buffer(size)
    for offset, layout, *values in fields:
        struct.pack_into(layout, buffer, offset, *values)
    return buffer


class Client:
    """Follows every rule until told otherwise. Calls return the driver's result."""

    def __init__(self):
        self._libraries = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvcuvid.so.1")
        self._releases = []
        self.surfaces = []
        self.on_picture = lambda picture: self.call("cuvidDecodePicture", self.decoder, picture)
        self.call("cuInit", 0)
        self.context = self.make("cuDevicePrimaryCtxRetain", 0)
        self.call("cuCtxPushCurrent_v2", self.context)
        self.stream = self.make("cuStreamCreateWithPriority", 1, -1, undo="cuStreamDestroy_v2")
        self.event = self.make("cuEventCreate", 3, undo="cuEventDestroy_v2")
        self.decoder = self.make_decoder()
        self._callbacks = _CALLBACK(lambda *_: 6), _CALLBACK(self._picture)
        addresses = [ctypes.cast(callback, c_void_p).value for callback in self._callbacks]
        settings = record(136, (0, "iI", 8, 1), (48, "QQ", *addresses))
        self.parser = self.make("cuvidCreateVideoParser", settings, undo="cuvidDestroyVideoParser")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for release in reversed(self._releases):
            self.call(*release)
        self.call("cuCtxPopCurrent_v2", None)
        self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def call(self, name, *arguments):
        function = getattr(self._libraries[name.startswith("cuvid")], name)
        return function(*(c_size_t(one) if isinstance(one, int) else one for one in arguments))

    def make(self, name, *arguments, undo=None):
        handle = c_size_t()
        if self.call(name, byref(handle), *arguments) == 0 and undo:
            self._releases.append((undo, handle.value))
        return handle.value

    def make_decoder(self, *changes):
        settings = record(
            176,
            (0, "QQQii", WIDTH, HEIGHT, 6, 8, 1),
            (56, "QQ", WIDTH, HEIGHT),
            (80, "4h", 0, 0, WIDTH, HEIGHT),
            (96, "QQQ", WIDTH, HEIGHT, 2),
            *changes,
        )
        return self.make("cuvidCreateDecoder", settings, undo="cuvidDestroyDecoder")

    def pinned(self, size):
        address = self.make("cuMemHostAlloc", size, 0, undo="cuMemFreeHost")
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def memory(self, size):
        return self.make("cuMemAlloc_v2", size, undo="cuMemFree_v2")

    def parse(self, data, flags=END_OF_PICTURE):
        payload = ctypes.create_string_buffer(data)
        packet = record(32, (0, "QQQ", flags, len(data), ctypes.addressof(payload)))
        return self.call("cuvidParseVideoData", self.parser, packet)

    def map(self, surface, stream=None):
        address, pitch = c_size_t(), c_uint()
        settings = record(264, (0, "i", 1), (56, "Q", self.stream if stream is None else stream))
        self.call(
            "cuvidMapVideoFrame64", self.decoder, surface, byref(address), byref(pitch), settings
        )
        return address.value, pitch.value

    def unmap(self, address):
        return self.call("cuvidUnmapVideoFrame64", self.decoder, address)

    def download(self, address, size, stream=None):
        host = self.pinned(size)
        self.call("cuMemcpyDtoHAsync_v2", host.ctypes.data, address, size, stream or self.stream)
        return host

    def finish(self, stream=None):
        self.call("cuEventRecord", self.event, stream or self.stream)
        self.call("cuEventSynchronize", self.event)

    def _picture(self, _, picture):
        self.surfaces.append(c_int.from_address(picture + 8).value)
        return not self.on_picture(picture)
