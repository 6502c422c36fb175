"""Coverage-guided fuzzing of the MP4 box parser: `make fuzz-mp4`. Arguments are libFuzzer's."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["filmstrip._builder.pixels.mp4"]):
    from support.mp4 import examples, parse_within_bounds


def parse(data):
    parse_within_bounds(data)


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp(prefix="mp4-corpus-"))
    for number, example in enumerate(examples()):
        (corpus / str(number)).write_bytes(example)
    atheris.Setup([*sys.argv, str(corpus)], parse)
    atheris.Fuzz()
