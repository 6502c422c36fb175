"""`filmstrip info`."""

import json
from pathlib import Path
from typing import Annotated, Any

from rich.filesize import decimal
from typer import Argument, Option

from filmstrip._errors import escaped

_NAMES_SHOWN = 5


def info(
    archives: Annotated[list[str], Argument(help="Archives, a glob in quotes, or a URL.")],
    as_json: Annotated[
        bool, Option("--json", help="Print one line of JSON for each archive.")
    ] = False,
) -> None:
    """Show what an archive holds."""
    from filmstrip._archive.locate import locate

    for path in locate(archives):
        facts = _facts(path)
        print(json.dumps(facts) if as_json else _text(facts))


def _facts(path: Path) -> dict[str, Any]:
    import numpy as np

    from filmstrip._archive import Archive
    from filmstrip._archive.kinds import TILES, bookkeeping

    archive = Archive(path)
    header, labels = archive.header, archive.array("label")
    named = labels[(labels >= 0) & (labels < len(header.classes))]

    def spread(name: str) -> dict[str, int]:
        low, middle, high = np.quantile(archive.array(name), (0, 0.5, 1), method="lower").tolist()
        return {"min": low, "median": middle, "max": high}

    return {
        "path": str(archive.path),
        "format_version": archive.contents.version,
        "images": len(archive),
        "unlabelled": int((labels < 0).sum()),
        "bytes": archive.size,
        "classes": list(header.classes),
        "class_counts": np.bincount(named, minlength=len(header.classes)).tolist(),
        "width": spread("width"),
        "height": spread("height"),
        "tiles": archive.contents.tiles,
        "tile_width": header.tile_format.width,
        "tile_height": header.tile_format.height,
        "columns": {
            f.name: str(f.type)
            for f in archive.schema
            if f.name not in bookkeeping(archive.columns)
        },
        "kinds": {name: str(column) for name, column in archive.columns.items() if name != TILES},
        "settings": dict(header.settings),
    }


def _text(facts: dict[str, Any]) -> str:
    def spread(side: dict[str, int]) -> str:
        text = "{min}" if side["min"] == side["max"] else "{min} to {max}, median {median}"
        return text.format(**side)

    def some(names: list[str]) -> str:
        more = ", ..." if len(names) > _NAMES_SHOWN else ""
        return f"{len(names):,}: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else "none"

    def with_kind(name: str) -> str:
        kind = facts["kinds"].get(name, name)
        return name if kind == name else f"{name} ({kind})"

    settings = dict(facts["settings"])
    box_classes = [name for name in settings.pop("box_classes", ()) if name]
    unlabelled = f", {facts['unlabelled']:,} without a label" if facts["unlabelled"] else ""
    rows = {
        "images": f"{facts['images']:,}{unlabelled}",
        "size": f"{decimal(facts['bytes'])}, {decimal(facts['bytes'] // facts['images'])} an image",
        "classes": some(facts["classes"]),
        **({"box classes": some(box_classes)} if box_classes else {}),
        "width": spread(facts["width"]),
        "height": spread(facts["height"]),
        "tiles": "{tiles:,} of {tile_width}x{tile_height}".format(**facts),
        "columns": ", ".join(map(with_kind, facts["columns"])),
        "built with": ", ".join(f"{name} {value}" for name, value in settings.items()),
        "format": f"version {facts['format_version']}",
    }
    lines = [facts["path"], *(f"  {name:<12}{text}" for name, text in rows.items())]
    return "\n".join(map(escaped, lines))
