"""Draws what a loader delivers as a contact sheet."""

from __future__ import annotations

import colorsys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from filmstrip import DataLoader, Dataset, recipes
from filmstrip._archive import Archive
from filmstrip._archive.kinds import STANDARD, TILES, Motion
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import IGNORE

_SIDE = 256  # the longest that a picture is shown
_COLUMNS = 6
_GAP = 6
_LINE = 14
_BACKGROUND = (48, 48, 48)
_MASK_OPACITY = 0.45
_FONT = ImageFont.load_default(11)

View = dict[str, Any]


def _colour(class_id: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of nearby ids far apart."""
    shares = colorsys.hsv_to_rgb(class_id * 0.618034 % 1, 0.9, 1)
    is_padding = class_id == IGNORE or class_id < 0
    return (255, 255, 255) if is_padding else tuple(round(255 * s) for s in shares)


def _tinted(image: Image.Image, mask: NDArray[Any]) -> Image.Image:
    shrunk = Image.fromarray(mask.astype(np.int32)).resize(image.size, Image.Resampling.NEAREST)
    ids, places = np.unique(np.asarray(shrunk), return_inverse=True)
    palette = np.array([_colour(class_id) for class_id in ids.tolist()], np.uint8)
    tint = Image.fromarray(palette[places.reshape(image.height, image.width)])
    return Image.blend(image, tint, _MASK_OPACITY)


def _picture(view: View, box_names: Sequence[str]) -> Image.Image:
    pixels = view["image"].permute(1, 2, 0).numpy()
    if pixels.dtype != np.uint8:
        pixels = (255 * (pixels * recipes.IMAGENET_STD + recipes.IMAGENET_MEAN)).round()
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    image.thumbnail((_SIDE, _SIDE))
    if "mask" in view:
        image = _tinted(image, view["mask"].numpy())
    if len(view.get("instance_masks", ())):
        masks = view["instance_masks"].numpy()
        image = _tinted(image, np.where(masks.any(axis=0), masks.argmax(axis=0), IGNORE))
    draw, scale = ImageDraw.Draw(image), image.width / pixels.shape[1]
    for number, points in enumerate(view.get("keypoints", ())):
        for point in points[points[:, 2] > 0, :2].numpy():
            draw.circle((point * scale).tolist(), 2, _colour(number), "black")
    if "boxes" in view:
        boxes = view["boxes"].numpy() * scale
        for box, class_id in zip(boxes.tolist(), view["box_classes"].tolist(), strict=True):
            name = box_names[class_id] if 0 <= class_id < len(box_names) else str(class_id)
            draw.rectangle(box, outline=_colour(class_id), width=2)
            corner = (box[0] + 3, box[1] + 2)
            draw.text(corner, name, _colour(class_id), _FONT, stroke_width=1, stroke_fill="black")
    return image


def _shaded(values: NDArray[Any]) -> Image.Image:
    """A map in greys, from its lowest value to its highest."""
    known = values[np.isfinite(values)]
    shades = np.interp(values, (known.min(), known.max()), (0, 255)) if known.size else values
    image = Image.fromarray(np.nan_to_num(shades).astype(np.uint8))
    image.thumbnail((_SIDE, _SIDE))
    return image


def _pictures(view: View, archive: Archive) -> Iterator[Image.Image]:
    """The image under its annotations, and then each further image and map."""
    yield _picture(view, archive.header.settings.get("box_classes", ()))
    for column in archive.header.columns:
        if column.name in STANDARD:
            continue
        if column.kind.motion is Motion.PIXELS:
            yield _picture({"image": view[column.name]}, ())
        elif column.kind.motion is Motion.GRID:
            yield _shaded(view[column.name].numpy())


def _fitted(text: str, width: int) -> str:
    """Drops the start of a text that is too long, as file names differ at their ends."""
    kept = text = " ".join(text.split())
    while kept and _FONT.getlength(text) > width:
        kept = kept[1:]
        text = f"...{kept}"
    return text


def _card(pictures: list[Image.Image], captions: list[str]) -> Image.Image:
    """One image's views in a row, above its captions."""
    width = max(sum(picture.width + _GAP for picture in pictures) - _GAP, _SIDE // 2)
    height = max(picture.height for picture in pictures)
    card = Image.new("RGB", (width, height + 2 + _LINE * len(captions)), _BACKGROUND)
    left = 0
    for picture in pictures:
        card.paste(picture, (left, 0))
        left += picture.width + _GAP
    for line, caption in enumerate(captions):
        place = (0, height + 2 + _LINE * line)
        ImageDraw.Draw(card).text(place, _fitted(caption, width), "white", _FONT)
    return card


def _cards(path: Path, recipe: str | None, count: int, seed: int) -> Iterator[Image.Image]:
    archive = Archive(path)
    targets = [name for name in archive.columns if name not in (TILES, "crowds")]
    transform = getattr(recipes, recipe)() if recipe else None
    data = Dataset(path, transform, columns=("label", "name", *targets), mode="RGB")
    rows = np.sort(np.random.default_rng(seed).choice(len(data), min(count, len(data)), False))
    loader = DataLoader(data, batch_size=1, sampler=rows.tolist(), seed=seed, device="cpu")
    for row, (images, (label,), (name,), *columns) in zip(rows, loader, strict=True):
        batches = [images, *columns]
        views = zip(*batches, strict=True) if isinstance(images, list) else [batches]
        samples = (
            {k: v[0] for k, v in zip(["image", *targets], view, strict=True)} for view in views
        )
        pictures = [picture for sample in samples for picture in _pictures(sample, archive)]
        is_id = label.ndim == 0 and not label.is_floating_point()
        title = data.classes[label] if is_id and 0 <= label < len(data.classes) else ""
        yield _card(pictures, [f"{row}: {title}" if title else str(row), name])


def save_sheet(archive: Path, output: Path, recipe: str | None, count: int, seed: int) -> int:
    """Returns how many images the sheet shows."""
    if Image.registered_extensions().get(output.suffix.lower()) not in Image.SAVE:
        raise ArgumentError(f"--output must end in .png, .jpg or the like, not {str(output)!r}")
    cards = list(_cards(archive, recipe, count, seed))
    width, height = (_GAP + max(card.size[axis] for card in cards) for axis in (0, 1))
    columns = min(max(_COLUMNS * (_SIDE + _GAP) // width, 1), _COLUMNS, len(cards))
    size = (_GAP + columns * width, _GAP + -(-len(cards) // columns) * height)
    sheet = Image.new("RGB", size, _BACKGROUND)
    for number, card in enumerate(cards):
        sheet.paste(card, (_GAP + number % columns * width, _GAP + number // columns * height))
    try:
        sheet.save(output)
    except OSError as error:
        raise ArgumentError(f"cannot write {output}: {error.strerror or error}") from None
    return len(cards)
