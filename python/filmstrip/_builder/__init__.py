"""Making archives, joining them and taking them apart. Nothing here imports torch.

An image's way: sources/ lists it as an item; jobs.py groups items; a runner has encoding.py turn
each job into a chunk (pictures.py, tiling.py, x265.py); staging.py keeps the chunks on disk until
building.py writes them as one archive.
"""

from filmstrip._builder.building import build
from filmstrip._builder.extracting import extract
from filmstrip._builder.merging import merge

__all__ = ["build", "extract", "merge"]
