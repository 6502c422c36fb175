"""Writes small MP4 files, and states what the parser promises about any bytes."""

import io
import struct
from itertools import accumulate

from filmstrip._builder.pixels.mp4 import Mp4Error, read_tracks

TRACKS = ("bzna_input", "bzna_target", "bzna_fname")


def box(kind, *payload, wide=False):
    body = b"".join(payload)
    if wide:
        return struct.pack(">I4sQ", 1, kind, len(body) + 16) + body
    return struct.pack(">I4s", len(body) + 8, kind) + body


def _track(name, samples, start, wide, size, configuration):
    lengths = list(map(len, samples))
    offsets = list(accumulate(lengths, initial=start))[:-1]
    count = len(samples)
    common = lengths[0] if len(set(lengths)) == 1 else 0
    listed = b"" if common else struct.pack(f">{count}I", *lengths)
    table = struct.pack(f">II{count}{'Q' if wide else 'I'}", 0, count, *offsets)
    entry = box(b"hvc1", bytes(78), box(b"pasp", bytes(8)), box(b"hvcC", configuration))
    tables = box(
        b"stbl",
        box(b"co64" if wide else b"stco", table),
        box(b"stsd", bytes(8), entry if configuration else b""),
        box(b"stsz", struct.pack(">III", 0, common, count), listed),
    )
    handler = box(b"hdlr", bytes(24), name.encode(), b"" if wide else b"\0")
    header = box(b"tkhd", bytes(76), struct.pack(">II", size[0] << 16, size[1] << 16))
    return box(b"trak", box(b"mdia", box(b"minf", tables, wide=wide), handler), header, wide=wide)


def mp4_bytes(tracks, wide=False, size=(0, 0), configuration=b""):
    """`wide` uses 64-bit box sizes and offsets, as large files do."""
    head = box(b"ftyp", b"isom", bytes(4))
    start, described = len(head) + (16 if wide else 8), []
    for name, samples in tracks.items():
        described.append(_track(name, samples, start, wide, size, configuration))
        start += sum(map(len, samples))
    data = box(b"mdat", *(sample for samples in tracks.values() for sample in samples), wide=wide)
    return head + data + box(b"moov", box(b"mvhd", bytes(100)), *described, wide=wide)


def parse_within_bounds(data):
    """Whether the bytes parse. They may be refused, but no sample may lie outside them."""
    try:
        tracks = read_tracks(io.BytesIO(data), TRACKS)
    except Mp4Error:
        return False
    for track in tracks.values():
        for offset, length in zip(track.offsets.tolist(), track.lengths.tolist(), strict=True):
            assert 0 <= offset <= offset + length <= len(data)
    return True


def examples():
    tracks = dict(zip(TRACKS, ([b"abc", b"defgh"], [bytes(8)] * 2, [b"a", b"bc\0"]), strict=True))
    return [mp4_bytes(tracks, wide, (3, 2), b"configuration") for wide in (False, True)]
