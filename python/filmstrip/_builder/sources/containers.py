"""Lists and reads the members of tar and zip files, without unpacking them."""

from __future__ import annotations

import io
import lzma
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from filmstrip._builder.items import File, Missing, Span, UnreadableError
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.pixels.guards import HEAD_BYTES, LARGE_FILE_BYTES, check_file_size
from filmstrip._builder.sources.names import (
    SIDECAR_SUFFIXES,
    is_companion,
    is_image_name,
    is_mask_name,
    kind_of,
    sample_key,
)
from filmstrip._builder.sources.text import decode_text
from filmstrip._builder.sources.trees import Member, PackedTree, Packing
from filmstrip._errors import BuildError

_MAX_MEMBER_BYTES = 2 << 30  # a few kB can claim to unpack to terabytes
_MAX_TEXT_BYTES = 256 << 20
_MAX_DEPTH = 2048
_MAX_LINKS_IN_A_ROW = 40
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError, UnreadableError),
)
_ZIP_UTF8_FLAG = 0x800
_ZIP_ENCODING = "cp437"  # as zipfile reads names that are not marked as UTF-8


@contextmanager
def open_container(
    title: str, content: File, encoding: str | None, notes: Notes
) -> Iterator[PackedTree]:
    with ExitStack() as stack:
        try:
            if isinstance(content, Missing):
                raise UnreadableError(content.reason)
            span = content if isinstance(content, Span) else None
            file = stack.enter_context(
                io.BytesIO(content()) if callable(content) else content.open()
            )
            is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")
            file.seek(0)
            if is_zip:
                tree = _zip_tree(title, stack.enter_context(zipfile.ZipFile(file)), encoding, notes)
            else:
                tar = stack.enter_context(tarfile.open(fileobj=file, encoding="utf-8"))
                tree = _tar_tree(title, tar, span, tar.fileobj is not file, notes)
        except _DAMAGE as error:
            cause = str(error).partition("\n")[0].removesuffix(":") or "it ends too early"
            raise BuildError(f"{title} is not a whole tar or zip file: {cause}") from error
        yield tree


def _clean(name: str) -> str:
    if name.count("/") > _MAX_DEPTH:
        raise UnreadableError(f"{name[:60]}... lies more than {_MAX_DEPTH:,} folders deep")
    name = posixpath.normpath(name).lstrip("/")
    return "" if name == "." else name


def _read(name: str, size: int, open_member: Callable[[], Any]) -> bytes:
    limit = _MAX_TEXT_BYTES if name.lower().endswith(SIDECAR_SUFFIXES) else _MAX_MEMBER_BYTES
    if size > limit:
        raise UnreadableError(f"it has {size:,} bytes, and the limit is {limit:,}")
    with open_member() as file:
        if is_image_name(name):
            check_file_size(file.peek(HEAD_BYTES), size)
        data: bytes = file.read()
    return data


def _zip_tree(
    title: str, zipped: zipfile.ZipFile, encoding: str | None, notes: Notes
) -> PackedTree:
    members, folders = [], []
    for position, entry in enumerate(zipped.infolist()):
        name = entry.filename
        if not entry.flag_bits & _ZIP_UTF8_FLAG and not name.isascii():
            name = _unmarked_name(title, name.encode(_ZIP_ENCODING), encoding)
        name = name.replace("\\", "/")
        content: File = partial(_read, name, entry.file_size, partial(zipped.open, entry))
        if stat.S_ISLNK(entry.external_attr >> 16):
            content = Missing("it is a symbolic link")
        if name.endswith("/"):
            folders.append(_clean(name))
        else:
            members.append(Member(_clean(name), content, position))
    return PackedTree(title, members, folders, Packing.ZIP, notes)


def _unmarked_name(title: str, name: bytes, encoding: str | None) -> str:
    try:
        return decode_text(name, encoding)
    except UnicodeError as error:
        raise BuildError(
            f"the name {name!r:.80} in {title} is not {encoding or 'UTF-8'} text: name the zip's "
            "encoding with --encoding (encoding=). Windows writes cp437 or cp850 for Western "
            "languages, cp866 for Russian and cp932 for Japanese"
        ) from error


def _tar_tree(
    title: str, tar: tarfile.TarFile, span: Span | None, compressed: bool, notes: Notes
) -> PackedTree:
    """A tar's members. Links are followed here, since tarfile searches the whole file for each."""

    @lru_cache(1)  # an image's links are read right after it
    def read(entry: tarfile.TarInfo) -> bytes:
        return _read(entry.name, entry.size, partial(tar.extractfile, entry))

    members: list[Member] = []
    folders: list[str] = []
    latest: dict[str, Member] = {}
    symbolic: dict[str, str] = {}
    for entry in tar:
        name = _clean(entry.name)
        member = Member(name, Missing("it is not a regular file"), entry.offset)
        if entry.isdir():
            folders.append(name)
            continue
        if entry.issym():
            symbolic[name] = _clean(posixpath.join(posixpath.dirname(name), entry.linkname))
        elif entry.islnk():
            member = _linked(member, _clean(entry.linkname), latest, compressed)
        elif entry.isreg() and span is not None and not compressed and not entry.issparse():
            member = replace(member, content=span.part(entry.offset_data, entry.size))
        elif entry.isreg() and compressed and _is_read_out_of_order(entry):
            member = replace(
                member, content=partial(zlib.decompress, zlib.compress(read(entry), 1))
            )
        elif entry.isreg():
            member = replace(member, content=partial(read, entry))
        members.append(member)
        latest[name] = member
    _check_end(tar)
    for at, member in enumerate(members):
        if member.name in symbolic:
            target = member.name
            for _ in range(_MAX_LINKS_IN_A_ROW):
                target = symbolic.get(target, target)
            members[at] = _linked(member, target, latest, compressed)
    kind = Packing.COMPRESSED_TAR if compressed else Packing.TAR
    return PackedTree(title, _with_unique_keys(members, notes), folders, kind, notes)


def _is_read_out_of_order(entry: tarfile.TarInfo) -> bool:
    """Whether to keep a member as it passes, since going back in a compressed tar starts over."""
    is_table = kind_of(entry.name) in ("text", "json", "yolo")
    return (is_table or is_companion(entry.name)) and entry.size <= LARGE_FILE_BYTES


def _linked(link: Member, target: str, members: dict[str, Member], compressed: bool) -> Member:
    if (found := members.get(target)) is None:
        return replace(link, content=Missing(f"it links to {target}, which is not there"))
    return Member(link.name, found.content, found.position if compressed else link.position)


def _check_end(tar: tarfile.TarFile) -> None:
    """Refuses a damaged header or a cut between members, which tarfile takes for the end."""
    assert tar.fileobj is not None
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"it is cut off or damaged at byte {tar.offset:,}")


def _with_unique_keys(members: Iterable[Member], notes: Notes) -> Iterator[Member]:
    """Numbers the samples whose key repeats, as it may in shards that were joined."""
    seen: set[str] = set()
    repeats = Counter[str]()
    for key, run in _runs(members):
        names = [member.name for member in run]
        is_sample = len(run) > 1 and any(is_image_name(n) and not is_mask_name(n) for n in names)
        if is_sample and any(map(is_companion, names)) and not seen.isdisjoint(names):
            repeats[key] += 1
            notes[Note.REPEATED_KEY] += 1
            unique = f"{key}~{repeats[key] + 1}"
            run = [replace(member, name=unique + member.name[len(key) :]) for member in run]
        seen.update(names)
        yield from run


def _runs(members: Iterable[Member]) -> Iterator[tuple[str, list[Member]]]:
    """Neighbours of one key, up to a repeated name."""
    for key, group in groupby(members, lambda member: sample_key(member.name)):
        run: dict[str, Member] = {}
        for member in group:
            if member.name in run:
                yield key, list(run.values())
                run = {}
            run[member.name] = member
        yield key, list(run.values())
