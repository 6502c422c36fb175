"""Draws docs/comparison.png: a patch of a photo, beside the same patch from two archives."""

import tempfile
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import filmstrip

PHOTO = Path(str(files("skimage") / "data" / "rocket.jpg"))
PATCH = (292, 124, 356, 172)
ZOOM, GAP, CAPTION = 4, 8, 28
ARCHIVES = {"The default archive": 0, "--size 256": 256}


def main() -> None:
    source = Image.open(PHOTO).convert("RGB")
    images = {"The JPEG file": source}
    with tempfile.TemporaryDirectory() as folder:
        for title, size in ARCHIVES.items():
            archive = Path(folder, f"{size}.arrow")
            filmstrip.build([PHOTO], archive, size=size, workers=1, progress=False)
            stored = filmstrip.Dataset(archive)[0][0]
            images[title] = stored.resize(source.size, Image.Resampling.BILINEAR)

    width, height = ZOOM * (PATCH[2] - PATCH[0]), ZOOM * (PATCH[3] - PATCH[1])
    sheet = Image.new("RGB", (len(images) * (width + GAP) - GAP, height + CAPTION), "white")
    font = ImageFont.load_default(16)
    for number, (title, image) in enumerate(images.items()):
        left = number * (width + GAP)
        sheet.paste(image.crop(PATCH).resize((width, height), Image.Resampling.NEAREST), (left, 0))
        middle = (left + width // 2, height + CAPTION // 2)
        ImageDraw.Draw(sheet).text(middle, title, "black", font, anchor="mm")
    sheet.save(Path(__file__).parents[1] / "comparison.png", optimize=True)


if __name__ == "__main__":
    main()
