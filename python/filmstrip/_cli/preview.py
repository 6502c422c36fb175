"""`filmstrip preview`: a contact sheet of an archive, plain or under a recipe."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from filmstrip._errors import counted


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
    archive: Annotated[Path, typer.Argument(help="The archive to show.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture to write.")] = Path(
        "sheet.png"
    ),
    recipe: Annotated[
        Recipe | None, typer.Option(help="Show the images as this recipe transforms them.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=200, help="How many images to show.")] = 24,
    seed: Annotated[int, typer.Option(min=0, help="Picks the images and the recipe's draws.")] = 0,
) -> None:
    """Draw a labelled contact sheet, with masks and boxes if the archive has them."""
    from filmstrip._cli.sheet import save_sheet

    shown = save_sheet(archive, output, recipe and recipe.value, count, seed)
    print(f"Wrote {output}: {counted(shown, 'image')}")
