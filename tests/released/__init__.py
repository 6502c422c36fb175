"""What releases wrote and drew, which every later release must read and draw again.

Each release has a folder, which that release's own code wrote with make.py. The first two both
called themselves 0.1.0, so theirs are named after their commits.
"""

from pathlib import Path

HERE = Path(__file__).parent
FIRST, SECOND, NEWEST = HERE / "37a741b", HERE / "e8e6c2f", HERE / "0.2.0"
ARCHIVE = FIRST / "normal.arrow"
