"""`make gpu-check`: builds, tests and measures filmstrip on a GPU, and writes one JSON report."""
