"""Benzina's archives, and seeded properties of the MP4 box parser that reads them."""

import io
import json
import random

import av
import pytest

import filmstrip
from filmstrip._builder.pixels.mp4 import read_tracks
from filmstrip._builder.sources import benzina
from support.building import picture
from support.mp4 import TRACKS, examples, mp4_bytes, parse_within_bounds


def nested_mp4(seed):
    """A 40x30 picture, padded, whose stream and hvcC box FFmpeg's own muxer made."""
    padded = picture(seed).crop((0, 0, 64, 64))
    padded.paste(picture(seed).resize((42, 32)))
    padded.paste(picture(seed))
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        # With B frames allowed, x265 gives a lone picture a timestamp that it never initialised.
        options = {"x265-params": "log-level=none:qp=10:pools=none:bframes=0"}
        stream = container.add_stream("libx265", 1, options, width=64, height=64)
        frame = av.VideoFrame.from_image(padded).reformat(format="yuvj420p")
        stream.codec_context.pix_fmt, frame.pts = "yuvj420p", 0
        container.mux([*stream.encode(frame), *stream.encode()])
    file.seek(0)
    with av.open(file) as container:
        configuration = container.streams[0].codec_context.extradata
        sample = bytes(next(container.demux()))
    return mp4_bytes({"bzna_input": [sample]}, size=(40, 30), configuration=configuration)


@pytest.fixture(scope="module")
def tracks():
    targets = [number.to_bytes(8, "little") for number in (5, 0, 2)]
    names = [b"a.jpg\0", "é.jpg".encode(), b"c.jpg", b"d.jpg"]
    return dict(zip(TRACKS, ([nested_mp4(seed) for seed in range(4)], targets, names), strict=True))


@pytest.mark.parametrize("wide", [False, True])
def test_an_archive_converts(build, tmp_path, tracks, wide):
    (path := tmp_path / "set.bzna").write_bytes(mp4_bytes(tracks, wide))
    built = build(path)
    assert (built["label"], built["name"][:2]) == ([5, 0, 2, -1], ["a.jpg", "é.jpg"])
    assert built.shows(range(4))


def test_split_picks_a_part_of_imagenet(build, tmp_path, tracks, monkeypatch):
    (path := tmp_path / "set.mp4").write_bytes(mp4_bytes(tracks))
    with pytest.raises(filmstrip.ArgumentError, match=r"1,431,167 or 1,431,086 images.*has 4"):
        build(path, split="val")
    monkeypatch.setattr(benzina, "_IMAGENET_EDITIONS", [(2, 1, 1)])
    for split, seeds in {"train": [0, 1], "val": [2], "test": [3]}.items():
        assert build(path, split=split).shows(seeds)


def test_damage_is_named(build, tmp_path, tracks):
    (path := tmp_path / "set.bzna").write_bytes(mp4_bytes(tracks)[:-9])
    with pytest.raises(filmstrip.BuildError, match=r"set\.bzna is not a whole Benzina archive"):
        build(path)
    path.write_bytes(mp4_bytes(tracks | {"bzna_input": [b"no picture"]}))
    with pytest.raises(filmstrip.BuildError, match=r"cannot read a\.jpg"):
        build(path)


def test_a_real_archive(build, real_data):
    expected = json.loads((real_data / "benzina/sample.json").read_text())
    built = build(real_data / "benzina/sample.bzna", size=0)
    assert built["name"] == [image["name"] for image in expected]
    assert built["label"] == [-1 if i["target"] is None else i["target"] for i in expected]
    for row, image in enumerate(expected):
        pixels = built.pixels(row)
        assert pixels.shape == (image["height"], image["width"], 3)
        assert pixels.mean((0, 1)) == pytest.approx(image["mean_rgb"], abs=1)


def test_the_parser_finds_the_samples_that_were_written():
    for seed in range(200):
        draw = random.Random(seed)
        names = draw.sample([*TRACKS, "other"], draw.randint(0, 4))
        tracks = {
            name: [draw.randbytes(draw.randint(0, 3)) for _ in range(draw.randint(0, 4))]
            for name in names
        }
        data = mp4_bytes(tracks, wide=draw.random() < 0.5)
        found = {
            name: [data[at : at + n] for at, n in zip(track.offsets, track.lengths, strict=True)]
            for name, track in read_tracks(io.BytesIO(data), TRACKS).items()
        }
        assert found == {name: tracks[name] for name in names if name != "other"}


@pytest.mark.parametrize("data", examples(), ids=["narrow", "wide"])
def test_the_parser_refuses_damage_or_stays_within_the_file(data):
    assert not any(parse_within_bounds(data[:length]) for length in range(len(data)))
    outcomes = set()
    for seed in range(2000):
        draw, damaged = random.Random(seed), bytearray(data)
        for _ in range(draw.randint(1, 3)):
            at, width = draw.randrange(len(data) - 8), draw.choice([1, 4, 8])
            damaged[at : at + width] = draw.choice(
                [bytes(width), b"\xff" * width, draw.randbytes(width)]
            )
        outcomes.add(parse_within_bounds(bytes(damaged)))
    assert outcomes == {True, False}
