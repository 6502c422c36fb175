"""The native core. Its sources, under csrc/, have the details."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

def crc32c(data: Any, crc: int = 0) -> int: ...
def crc32c_of_pieces(data: Any, starts: ArrayLike, lengths: ArrayLike) -> NDArray[np.uint32]: ...
def halve(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The next level of a (height, width, 3 or 4) image, with as many channels."""

def encode_lossless(
    image: NDArray[np.uint8], tile_width: int, tile_height: int
) -> tuple[bytes, NDArray[np.uint32], NDArray[np.uint32]]:
    """The tiles of a (height, width, 3 or 4) image, end to end; their lengths; and their CRCs."""

def cpu_kernels() -> list[str]: ...
def take_kernels_run() -> set[tuple[str, str]]: ...
def decode_tiles(
    format: TileFormat, tiles: Sequence[bytes], kernel: str
) -> tuple[list[list[NDArray[np.uint8]] | str], float, float]:
    """Each tile's Y, Cb and Cr, or its fault; and the seconds that each of the two stages took."""

def kernel_architectures() -> str: ...
def kernel_compiler() -> str: ...

class ByteSource:
    def read_into(self, offset: int, buffer: Any) -> bool:
        """Whether the bytes exist. An error that may pass is retried, and then an OSError."""

class FileSource(ByteSource):
    def __init__(self, descriptor: int) -> None: ...

class PathSource(ByteSource):
    def __init__(self, path: bytes, identity: tuple[int, int] | None = None) -> None: ...

class Piece(ByteSource):
    def __init__(self, data: Any) -> None: ...
    def __bytes__(self) -> bytes: ...

def sizes_and_times(folder: int, names: bytes) -> bytes:
    """Numbers that change with any of these files. Zero bytes separate their names."""

def read_pieces(extents: Sequence[tuple[ByteSource, int, int]]) -> list[Piece | None]:
    """Each extent has an offset and a length. None stands for any that was not read.

    A large extent of a PathSource without an identity is mapped, and not copied.
    """

class TileFormat:
    def __init__(self, parameter_sets: bytes, filler: bytes) -> None: ...
    @property
    def meaning(self) -> tuple[int, ...]:
        """Equal for two formats if either's tiles decode the same under the other's sets."""
    def splice(self, tiles: Sequence[bytes], rows: int) -> bytes: ...

class Encoder:
    """Turns images into H.265 tiles. Threads may share one."""

    VERSION: int
    """Changes whenever the same images and options would give other bytes."""

    def __init__(
        self,
        tile_width: int,
        tile_height: int,
        qp: int,
        effort: str,
        kernel: str,
        max_block_bits: int = ...,
    ) -> None: ...
    @property
    def parameter_sets(self) -> bytes: ...
    @property
    def filler(self) -> bytes: ...
    def encode(
        self, images: Sequence[NDArray[np.uint8]], transposed: Sequence[bool]
    ) -> list[tuple[bytes, NDArray[np.uint32], NDArray[np.uint32]]]:
        """Each image's tiles end to end, their lengths and their CRCs.

        An image is upright, and (height, width, 3 or 4); a fourth band is ignored. Up to 32 tiles
        take as long as one, so give it a few hundred at a time.
        """
    def cut(self, image: NDArray[np.uint8], transposed: bool) -> NDArray[np.uint8]:
        """For tests: the tiles' Y, Cb and Cr, as (count, 1.5 times the height, width)."""
    def encode_tiles(self, tiles: NDArray[np.uint8]) -> tuple[list[bytes], NDArray[np.uint8]]:
        """For tests: such tiles' NAL units, and what those should decode to."""

class TileSource:
    def __init__(
        self,
        file: ByteSource | None,
        number: int,
        format: TileFormat,
        offsets: NDArray[np.uint64],
        sizes: NDArray[np.int32],
        transposed: NDArray[np.bool_],
        bounds: NDArray[np.uint32],
        lengths: NDArray[np.uint32],
        crcs: NDArray[np.uint32],
        codecs: NDArray[np.uint8],
        levels: NDArray[np.uint8],
    ) -> None: ...
    def check(self) -> None: ...
    def picture_bytes(self) -> tuple[int, int, int]:
        """Decoded: the largest and the sum of the images' smallest levels, and the sum of all."""
    def extent(self, row: int) -> tuple[int, int]: ...
    @property
    def sizes(self) -> NDArray[np.int32]: ...
    @property
    def codecs(self) -> NDArray[np.uint8]: ...

class DeviceFacts:
    name: str
    compute_capability: int

class DecodeCaps:
    engines: int
    max_rows: int

def driver_version() -> int: ...
def device_facts(ordinal: int) -> DeviceFacts: ...
def relax_capture_mode() -> None: ...

class Device:
    def nvdec_caps(self) -> DecodeCaps: ...
    def nvdec_surfaces(self, source: TileSource, strip_rows: int) -> int: ...

def open_device(ordinal: int) -> Device: ...

class Backend: ...

def cpu_backend(threads: int, kernel: str) -> Backend: ...
def splice_only_backend(threads: int, strip_rows: int) -> Backend: ...
def cuda_backend(
    device: Device,
    stream: int,
    nvdec_decoders: int,
    cpu_decoders: int,
    kernel: str,
    strip_rows: int,
    poll: bool = True,
    intra_only: bool = False,
    lossless_decoders: int = 1,
) -> Backend: ...

_Canvas = tuple[int, int, int, bool, int]  # width, height, element, channels_last, address

class Chains:
    def __init__(self, sizes: ArrayLike, bytes: ArrayLike, steps: Sequence[Any]) -> None:
        """`bytes` says whether the input is bytes or floats: for all samples, or for each."""
    def run(self, input: int, output: _Canvas, kernel: str) -> None: ...

class ChainLaunch:
    table_bytes: int
    scratch_bytes: int
    def __init__(self, chains: Chains, input: int, output: _Canvas) -> None: ...
    def write_table(self, staged: int, table: int, scratch: int) -> None: ...
    def launch(self, device: Device, stream: int) -> None: ...

class Mix:
    def __init__(self, first: _Canvas, samples: int, box: Sequence[int], share: float) -> None: ...
    def run(self) -> None: ...
    def launch(self, device: Device, stream: int) -> None: ...

def move_map(
    input: NDArray[Any],
    output: NDArray[Any],
    homography: ArrayLike,
    visible: Sequence[float],
    border: int,
    fill: float,
) -> None: ...

class Ticket:
    def pull(self, timeout: float = ...) -> dict[int, str] | None:
        """Waits for the batch. Gives the damage to each spoilt sample, or None on a timeout.

        A failed read raises an ArchiveError whose `sample` is the one that could not be read.
        """
    def cancel(self) -> None: ...

class Pipeline:
    def __init__(
        self,
        formats: Sequence[TileFormat],
        backend: Backend,
        batch_bytes: int,
        largest_bytes: int,
        stores: int,
        cache_bytes: int,
        free_memory: Callable[[], object] | None = None,
    ) -> None:
        """If the device refuses memory later on, `free_memory` is called before a second try."""
    def push(
        self,
        sources: list[TileSource],
        rows: ArrayLike,
        views: Sequence[tuple[Any, *_Canvas] | tuple[Any, *_Canvas, Chains | None]],
        outputs: object,
        fetched: Sequence[Piece | None] = (),
    ) -> Ticket:
        """A view is a plan, the first sample's output, and any steps that follow the warp.

        `outputs` owns the memory at those addresses, and is held until the batch is over.
        `fetched` has the tiles of each image whose source has no file.
        """
    def stats(self) -> dict[str, float]: ...
    @property
    def usable(self) -> bool: ...
