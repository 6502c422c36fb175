"""What every probe is given: where the workload lies, and how large the measurements are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

QPS = (17, 22, 27)
SMALL = "size-256-qp-22"  # the archive that is read unless a probe names another
KINDS = (SMALL, "default", "lossless")
# The options that each archive is built with.
ARCHIVES: dict[str, dict[str, Any]] = {
    "default": {},
    "lossless": {"lossless": True},
    **{f"size-256-qp-{qp}": {"size": 256, "qp": qp} for qp in QPS},
}
LONE_TILE_ROWS = 160  # a tile that is a legal NVDEC picture by itself
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Setting:
    folder: Path
    photos: Path | None
    rehearsal: bool
    images: int = 512
    batch_size: int = 256
    side: int = 224
    strip_rows: tuple[int, ...] = (192, 512, 1024, 2048, 4096, 8192)
    seconds: float = 1.5  # of one measurement
    workers: int = 16
    training_steps: int = 15  # in each of three rounds

    @classmethod
    def for_rehearsal(cls, folder: Path, photos: Path | None) -> "Setting":
        """Just enough work to run every line."""
        return cls(
            folder,
            photos,
            rehearsal=True,
            images=4,
            batch_size=2,
            side=32,
            strip_rows=(192, 512),
            seconds=0.02,
            workers=2,
            training_steps=1,
        )

    @property
    def torch_device(self) -> str:
        """Where torch's own kernels run: the stand-in driver runs only filmstrip's."""
        return "cpu" if self.rehearsal else "cuda"

    @property
    def jpeg_folders(self) -> dict[str, Path]:
        return {"source": self.folder / "source", "resized to 256": self.folder / "resized"}

    @property
    def lone_tile_archive(self) -> Path:
        return self.folder / "lone-tiles.arrow"

    def archive(self, name: str = SMALL) -> Path:
        return self.folder / f"{name}.arrow"
