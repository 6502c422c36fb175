"""Opens a manifest of text, by itself or inside a folder, tar or zip file."""

from __future__ import annotations

from dataclasses import replace

from filmstrip._builder.items import Source
from filmstrip._builder.notes import Notes
from filmstrip._builder.sources.delimited import open_delimited
from filmstrip._builder.sources.jsonlines import open_json_lines
from filmstrip._builder.sources.names import kind_of
from filmstrip._builder.sources.records import Folder, SourceOptions
from filmstrip._builder.sources.text import TextFile
from filmstrip._builder.sources.trees import File

_READERS = {"text": open_delimited, "json": open_json_lines}


def is_manifest_name(name: str) -> bool:
    return kind_of(name) in _READERS


def open_manifest(title: str, file: File, folder: Folder, options: SourceOptions) -> Source:
    notes = Notes()
    text = TextFile.open(title, file, options.encoding, notes)
    source = _READERS[kind_of(title) or ""](text, folder, options)
    return replace(source, notes=notes + source.notes)
