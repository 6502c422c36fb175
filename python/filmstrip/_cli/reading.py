"""The commands that look into an archive: `info`, `verify` and `preview`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.filesize import decimal
from typer import Argument, Exit, Option

from filmstrip._errors import ArchiveError, ArgumentError, counted, escaped

if TYPE_CHECKING:
    from filmstrip._archive import Archive


def _parse_options(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:  # the text may hold a secret, so the message leaves it out
        raise ArgumentError(f"--storage-options must be a JSON object: {error}") from None


Archives = Annotated[list[str], Argument(help="Archives, a glob in quotes, or a URL.")]
StorageOptions = Annotated[
    dict | None,  # type: ignore[type-arg]  # Typer takes no parameters here
    Option(parser=_parse_options, metavar="JSON", help="fsspec's options, for a URL."),
]

_NAMES_SHOWN = 5


def info(
    archives: Archives,
    as_json: Annotated[
        bool, Option("--json", help="Print one line of JSON for each archive.")
    ] = False,
    storage_options: StorageOptions = None,
) -> None:
    """Show what an archive holds."""
    from filmstrip._archive.locate import open_for_columns

    for archive in open_for_columns(archives, storage_options):
        facts = _facts(archive)
        print(json.dumps(facts) if as_json else _text(facts))


def _facts(archive: "Archive") -> dict[str, Any]:
    import numpy as np

    from filmstrip._archive.kinds import TILES, Codec, bookkeeping

    header, has_ids = archive.header, archive.schema.field("label").type == "int64"
    labels = archive.array("label") if has_ids else np.zeros(0, int)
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
        "mode": header.mode,
        "lossless": int((archive.array("tiles.codec") == Codec.LOSSLESS).sum()),
        "with_levels": int((archive.array("tiles.levels") > 1).sum()),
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
    for derived in ("mask_ids", "keypoint_order"):
        settings.pop(derived, None)
    box_classes = [name for name in settings.pop("box_classes", ()) if name]
    unlabelled = f", {facts['unlabelled']:,} without a label" if facts["unlabelled"] else ""
    coding = f"{facts['images'] - facts['lossless']:,} as H.265, {facts['lossless']:,} lossless"
    if facts["with_levels"]:
        coding += f"; {facts['with_levels']:,} with reduced levels"
    if facts["mode"] == "L":
        coding += "; grey"
    rows = {
        "images": f"{facts['images']:,}{unlabelled}",
        "size": f"{decimal(facts['bytes'])}, {decimal(facts['bytes'] // facts['images'])} an image",
        "classes": some(facts["classes"]),
        **({"box classes": some(box_classes)} if box_classes else {}),
        "width": spread(facts["width"]),
        "height": spread(facts["height"]),
        "coding": coding,
        "tiles": "{tiles:,} of {tile_width}x{tile_height}".format(**facts),
        "columns": ", ".join(map(with_kind, facts["columns"])),
        "built with": ", ".join(f"{name} {value}" for name, value in settings.items()),
        "format": f"version {facts['format_version']}",
    }
    lines = [facts["path"], *(f"  {name:<12}{text}" for name, text in rows.items())]
    return "\n".join(map(escaped, lines))


def verify(archives: Archives, storage_options: StorageOptions = None) -> None:
    """Check every byte of an archive, and list what is damaged."""
    from filmstrip._archive.locate import locate

    results = [_verify_one(path) for path in locate(archives, storage_options)]
    if not all(results):
        raise Exit(1)


def _verify_one(path: Path) -> bool:
    from rich.console import Console
    from rich.progress import Progress

    from filmstrip._archive import Archive
    from filmstrip._archive.verify import find_damage

    console = Console(stderr=True)
    try:
        archive = Archive(path)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Verifying", total=archive.size)
            damage = find_damage(archive, lambda size: bar.advance(task, size))
    except ArchiveError as error:
        damage = [error]
    if damage:
        print(*(escaped(str(error)) for error in damage), sep="\n")
    else:
        print(f"{escaped(str(archive.path))} is intact: {counted(len(archive), 'image')}")
    return not damage


class Recipe(StrEnum):
    """The functions of `filmstrip.recipes`, named here so that the command starts without torch."""

    evaluation = "evaluation"
    torchvision_v1 = "torchvision_v1"
    torchvision_v2 = "torchvision_v2"
    timm = "timm"
    dino = "dino"
    simclr = "simclr"
    segmentation = "segmentation"


def preview(
    archive: Annotated[str, Argument(help="The archive to show: a path or a URL.")],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write.")] = Path(
        "sheet.png"
    ),
    recipe: Annotated[
        Recipe | None, Option(help="Show the images as this recipe transforms them.")
    ] = None,
    count: Annotated[int, Option(min=1, max=200, help="How many images to show.")] = 24,
    seed: Annotated[int, Option(min=0, help="Picks the images and the recipe's draws.")] = 0,
    storage_options: StorageOptions = None,
) -> None:
    """Draw a labelled contact sheet, with masks and boxes if the archive has them."""
    from filmstrip._archive.locate import locate
    from filmstrip._cli.sheet import save_sheet

    path, *others = locate(archive, storage_options)
    if others:
        raise ArgumentError(f"preview shows one archive, and {len(others) + 1} match")
    shown = save_sheet(path, output, recipe and recipe.value, count, seed)
    print(f"Wrote {output}: {counted(shown, 'image')}")
