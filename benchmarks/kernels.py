"""Checks each form of each CPU kernel against the reference, and times it, on one thread.

    python -m benchmarks.kernels ARCHIVE [--images 200] [--rounds 7]

The decoder is also checked against libavcodec, and timed beside it. The forms take turns, and a
time is the median of its turns. Exits with 1 if a form gives other pixels, or misses its target.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from filmstrip import _core
from filmstrip import transforms as T
from filmstrip._archive import Archive
from filmstrip._draws import Draws
from filmstrip._native import open_pipeline
from filmstrip._plan import WARP_DTYPES
from filmstrip._program import compile_transform

FORMS = _core.cpu_kernels()
TARGETS = {"avx512": 4.5, "avx2": 2.2, "portable": 2}  # decoding, against libavcodec
SIDE = 224
WARPS = {
    "crop": T.Compose([T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip()]),
    "crop and rotate": T.Compose(
        [T.RandomResizedCrop(SIDE), T.RandomRotation(30, interpolation="bilinear")]
    ),
}
WARPED_IMAGES = 32
WARP_TOLERANCE = 0.02  # of 255: sums of floats are taken in another order

Turn = tuple[NDArray[np.generic], dict[str, float]]
"""The pixels, and the seconds that each kernel took for an image."""


def tiles_of(archive: Archive, images: int) -> Iterator[bytes]:
    columns = (archive.column(name)[:images].to_pylist() for name in ("tiles", "tile_lengths"))
    for data, lengths in zip(*columns, strict=True):
        for end, length in zip(np.cumsum(lengths), lengths, strict=True):
            yield data[end - length : end]


def libavcodec(archive: Archive, tiles: Sequence[bytes], images: int) -> Turn:
    """On strips that are long enough to hide Python's cost, and short enough for the cache."""
    tile = archive.header.tile_format
    splice = _core.TileFormat(tile.parameter_sets, tile.filler).splice
    count = 512 // tile.height
    strips = [tiles[at : at + count] for at in range(0, len(tiles), count)]
    streams = [splice(strip, count * tile.height) for strip in strips]
    packets = [av.Packet(len(stream)) for stream in streams]  # with the padding that it reads into
    for packet, stream in zip(packets, streams, strict=True):
        packet.update(stream)
    codec = av.CodecContext.create("hevc", "r")
    codec.thread_count = 1
    seconds, pixels = 0.0, []
    for packet in packets:
        start = time.perf_counter()
        (frame,) = codec.decode(packet)
        seconds += time.perf_counter() - start
        rows = (np.frombuffer(each, np.uint8).reshape(each.height, -1) for each in frame.planes)
        planes = [one[:, : each.width] for one, each in zip(rows, frame.planes, strict=True)]
        pixels.append(np.hstack([plane.reshape(count, -1) for plane in planes]))
    return np.vstack(pixels)[: len(tiles)], {"decode": seconds / images}


def decode(archive: Archive, tiles: Sequence[bytes], images: int, form: str) -> Turn:
    tile = archive.header.tile_format
    native = _core.TileFormat(tile.parameter_sets, tile.filler)
    outcomes, parse, reconstruct = _core.decode_tiles(native, tiles, form)
    seconds = {"parse": parse, "reconstruct": reconstruct, "decode": parse + reconstruct}
    pixels = np.array([np.concatenate(planes, axis=None) for planes in outcomes])
    return pixels, {kernel: each / images for kernel, each in seconds.items()}


def warp(archive: Archive, name: str, form: str) -> Turn:
    rows = np.arange(min(len(archive), WARPED_IMAGES))
    program = compile_transform(T.Compose([WARPS[name], T.ToTensor()]))
    (planned,) = program.plan(archive.sizes[rows], Draws.at(0, range(len(rows))), rows, None)
    plan = planned.outputs()[0].plan
    output = np.ones((len(rows), 3, SIDE, SIDE), np.float32)
    view = (plan, SIDE, SIDE, WARP_DTYPES.index(plan.dtype), False, output.ctypes.data)
    pipeline = open_pipeline([archive], _core.cpu_backend(0, form), batch_size=len(rows))
    pipeline.push([archive.tiles] * len(rows), rows, [view], output).pull()
    return 255 * output, {name: pipeline.stats()["warp_seconds"] / len(rows)}


def measure(
    forms: dict[str, Callable[[], Turn]], tolerance: float, rounds: int
) -> dict[tuple[str, str], float]:
    """Each kernel's and form's seconds. Exits if a form differs from the reference."""
    expected = forms["reference"]()[0].astype(np.float32)
    turns = defaultdict(list)
    for _ in range(rounds):
        for form, run in forms.items():
            pixels, seconds = run()
            if not np.abs(pixels - expected).max() <= tolerance:
                sys.exit(f"{form} differs from the reference in: {', '.join(seconds)}")
            for kernel, each in seconds.items():
                turns[kernel, form].append(each)
    return {key: statistics.median(each) for key, each in turns.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", type=Path)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    archive = Archive(options.archive)
    images = min(options.images, len(archive))
    work = archive, list(tiles_of(archive, images)), images

    decoders = {form: partial(decode, *work, form) for form in FORMS}
    seconds = measure(decoders | {"libavcodec": partial(libavcodec, *work)}, 0, options.rounds)
    for name in WARPS:
        warps = {form: partial(warp, archive, name, form) for form in FORMS}
        seconds |= measure(warps, WARP_TOLERANCE, options.rounds)

    forms = [*FORMS, "libavcodec"]
    print(f"| ms an image | {' | '.join(forms)} |\n|---|{'--:|' * len(forms)}")
    for kernel in dict.fromkeys(kernel for kernel, _ in seconds):
        cells = (f"{seconds[kernel, f] * 1e3:.2f}" if (kernel, f) in seconds else "" for f in forms)
        print(f"| {kernel} | {' | '.join(cells)} |")
    ratios = {form: seconds["decode", "libavcodec"] / seconds["decode", form] for form in FORMS}
    print()
    for form, ratio in ratios.items():
        print(f"{form} against libavcodec: {ratio:.2f}, target {TARGETS.get(form, 'none')}")
    return int(any(ratio < TARGETS.get(form, 0) for form, ratio in ratios.items()))


if __name__ == "__main__":
    sys.exit(main())
