"""Equalize and autocontrast magnify any difference, so they must get torchvision's very input."""

import pytest
import torch

from filmstrip._program import compile_transform
from support.scenes import ALIKE, levels_apart

v2 = pytest.importorskip("torchvision.transforms.v2")

DARKEN = v2.ColorJitter(brightness=(0.3, 0.3))
EQUALIZE = v2.RandomEqualize(p=1)
FLOATS = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
FORMS = {"pil": v2.Identity(), "bytes": v2.PILToTensor(), "floats": FLOATS}
BEFORE = {
    "nothing": v2.Identity(),
    "brightness": DARKEN,
    "saturation": v2.ColorJitter(saturation=(0.2, 0.2)),
    "contrast": v2.ColorJitter(contrast=(0.3, 0.3)),
    "grey": v2.Grayscale(3),
    "one channel": v2.Compose([v2.Grayscale(), DARKEN]),
    "a chain": v2.Compose([v2.RandomInvert(1), v2.RandomApply([DARKEN], 1), v2.CenterCrop(50)]),
}


@pytest.mark.parametrize("stretch", [EQUALIZE, v2.RandomAutocontrast(1)], ids=["equalize", "auto"])
@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize("form", FORMS)
def test_a_stretch_after_a_colour_step(scenes, form, before, stretch):
    transform = v2.Compose([FORMS[form], BEFORE[before], stretch])
    images, _ = scenes.batch(transform)
    for row, image in zip(ALIKE, images, strict=True):
        assert levels_apart(image, transform(scenes.images[row])).mean() < 1


@pytest.mark.parametrize(
    ("steps", "fused"),
    [
        ([v2.Resize(40), DARKEN, EQUALIZE], "Resize"),
        ([v2.Resize(40), DARKEN, v2.RandAugment()], "Resize"),
        ([v2.RandomInvert(), EQUALIZE], "RandomInvert"),
        ([FLOATS, v2.Resize(40), DARKEN, EQUALIZE], "ToImage, ToDtype, Resize, ColorJitter"),
        (
            [v2.RandomChoice([DARKEN, EQUALIZE])],
            "RandomChoice(ColorJitter, RandomEqualize) (in part)",
        ),
    ],
)
def test_only_what_would_skip_a_rounding_before_a_stretch_is_unfused(steps, fused):
    assert (
        compile_transform(v2.Compose(steps)).explain().splitlines()[0]
        == f"fused into the warp: {fused}"
    )
