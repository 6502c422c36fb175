"""What releases wrote and drew, which every later release must read and draw again."""

from pathlib import Path

FIXTURES = Path(__file__).with_name("0.1.0")
ARCHIVE = FIXTURES / "normal.arrow"
LATER = FIXTURES.with_name("later")
"""The pins of what came after 0.1.0. Each has its own file, so no file is ever written twice."""
