"""The lossless codings of maps and instance masks. docs/internals/format.md describes the bytes."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

Size = tuple[int, int]
"""Width and height."""

MAP_TYPES = ("u1", "u2", "i4", "i8", "f4", "f8")

_ZSTD_LEVEL = 6
_TYPE_BYTES = 2
_COUNT_BYTES = 4


def encode_png(ids: NDArray[Any]) -> bytes:
    """Without PNG's filters, ids take a fifth fewer bytes, and decode a quarter sooner."""
    from imagecodecs import PNG, png_encode  # large, and few sets need it

    narrow = np.ascontiguousarray(ids, np.uint8 if ids.max() < 256 else np.uint16)
    return bytes(png_encode(narrow, filter=PNG.FILTER.NONE))


def png_size(data: bytes) -> Size:
    """The size that a mask claims. Nothing is decoded."""
    image = PngImageFile(io.BytesIO(data))
    if len(image.getbands()) > 1:
        raise ValueError(f"it holds {image.mode} colours, not ids")
    return image.size


def decode_png(data: bytes, size: Size) -> NDArray[Any]:
    # The plugin is named because `Image.open` refuses large images as bombs.
    return np.asarray(PngImageFile(io.BytesIO(data)))


def encode_map(values: NDArray[Any]) -> bytes:
    """Wide values, such as depths, are smooth: their differences' high bytes are mostly zero."""
    code = _narrowest(values)
    values = np.ascontiguousarray(values, f"<{code}")
    if values.itemsize > 1:
        bits = values.view(f"<u{values.itemsize}")
        steps = np.diff(bits, axis=0, prepend=np.zeros_like(bits[:1]))
        values = steps.view(np.uint8).reshape(-1, values.itemsize).T
    return code.encode() + _compress(values)


def decode_map(data: bytes, size: Size) -> NDArray[Any]:
    if (code := data[:_TYPE_BYTES].decode()) not in MAP_TYPES:
        raise ValueError(f"a map has the unknown type {code!r}")
    dtype = np.dtype(f"<{code}")
    planes = _decompress(memoryview(data)[_TYPE_BYTES:], dtype.itemsize, size)
    if dtype.itemsize == 1:
        return np.asarray(planes[0])
    steps = np.stack(list(planes), axis=-1).view(f"<u{dtype.itemsize}")[..., 0]
    return np.add.accumulate(steps, axis=0, dtype=steps.dtype, out=steps).view(dtype)


def _narrowest(values: NDArray[Any]) -> str:
    if values.dtype.kind == "f":
        return "f4" if values.itemsize <= 4 else "f8"
    low, high = int(values.min()), int(values.max())
    return next(c for c in MAP_TYPES if np.iinfo(c).min <= low and high <= np.iinfo(c).max)


class PackedMasks(NamedTuple):
    """Binary masks, eight to a plane, so that one pass over a plane moves eight of them."""

    masks: int
    planes: NDArray[np.uint8]  # mask i is bit i % 8 of plane i // 8

    @classmethod
    def of(cls, masks: Iterable[NDArray[Any]], count: int, size: Size) -> PackedMasks:
        planes = np.zeros((-(-count // 8), *size[::-1]), np.uint8)
        for number, mask in enumerate(masks):
            planes[number // 8] |= (mask != 0).view(np.uint8) << number % 8
        return cls(count, planes)

    def unpack(self, numbers: Iterable[int] | None = None) -> NDArray[np.uint8]:
        """The chosen masks, or all, as zeros and ones."""
        chosen = list(range(self.masks) if numbers is None else numbers)
        masks = np.empty((len(chosen), *self.planes.shape[1:]), np.bool_)
        for mask, number in zip(masks, chosen, strict=True):
            np.not_equal(self.planes[number // 8] & (1 << number % 8), 0, out=mask)
        return masks.view(np.uint8)


def encode_masks(packed: PackedMasks) -> bytes:
    return packed.masks.to_bytes(_COUNT_BYTES, "little") + _compress(packed.planes)


def mask_count(data: bytes) -> int:
    """The number of instance masks that a blob claims."""
    return int.from_bytes(data[:_COUNT_BYTES], "little")


def decode_masks(data: bytes, size: Size) -> PackedMasks:
    count = mask_count(data)
    return PackedMasks(count, _decompress(memoryview(data)[_COUNT_BYTES:], -(-count // 8), size))


def _compress(planes: NDArray[Any]) -> bytes:
    data: bytes = pa.Codec("zstd", _ZSTD_LEVEL).compress(planes.tobytes(), asbytes=True)
    return data


def _decompress(data: memoryview, planes: int, size: Size) -> NDArray[np.uint8]:
    width, height = size
    raw = pa.decompress(data, planes * height * width, "zstd")
    return np.frombuffer(raw, np.uint8).reshape(planes, height, width)
