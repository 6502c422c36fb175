"""What cannot be planned runs per sample, on what torchvision would have given it."""

import subprocess
import sys

import pytest
import torch
from PIL import Image, ImageOps

import filmstrip
from filmstrip import transforms as T
from filmstrip._program import compile_transform
from support.scenes import as_tensor, levels_apart

v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")


class Spy:
    def __call__(self, *inputs):
        self.inputs = inputs
        return inputs if len(inputs) > 1 else inputs[0]


class TheirResize(v2.Resize):
    def transform(self, image, params):
        return image.copy()

    _transform = transform  # as older torchvision calls it


class OurResize(T.Resize):
    def __call__(self, image):
        return image.copy()


def batch_with_warning(scenes, name, *arguments, **options):
    with pytest.warns(filmstrip.FilmstripWarning, match=name) as caught:
        batch = scenes.batch(*arguments, **options)
    assert len(caught) == 1
    return batch


@pytest.mark.parametrize(
    "before",
    [
        [v2.Identity()],
        [v1.Grayscale()],
        [v1.PILToTensor()],
        [v1.ToTensor(), v1.RandomAutocontrast(1)],
        [v2.ToImage()],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.ToPureTensor()],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_python_code_gets_what_torchvision_would_hold(scenes, before):
    spy = Spy()
    transform = v2.Compose([v2.CenterCrop(40), *before, spy, v2.ToImage()])
    batch_with_warning(scenes, "Spy", transform, [0])
    (ours,) = spy.inputs
    transform(scenes.images[0])
    assert type(ours) is type(spy.inputs[0])
    assert levels_apart(ours, spy.inputs[0]).mean() < 0.6


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        (TheirResize(8), "TheirResize"),
        (OurResize(8), "OurResize"),
        (v2.Resize(8, v2.InterpolationMode.HAMMING), "Resize"),
        (v1.Lambda(ImageOps.flip), "Lambda"),
        (v2.RandomApply([v2.Resize(8), ImageOps.flip]), "flip"),
        (v2.RandomApply([v2.Grayscale()]), "RandomApply(Grayscale)"),
        (torch.nn.Sequential(v2.Resize(8), v2.RandomApply(torch.nn.ModuleList([v2.Pad(1)]))), None),
    ],
)
def test_which_transforms_are_python_code(transform, name):
    assert compile_transform(transform).unplanned == name


@pytest.mark.parametrize("module", [T, v1, v2])
def test_the_steps_after_python_code_give_the_same_result(scenes, module):
    steps = [module.Resize(40), module.PILToTensor(), module.ConvertImageDtype(torch.float32)]
    transform = module.Compose([ImageOps.mirror, *steps, module.Normalize([0.5], [1])])
    assert compile_transform(transform).normalises
    images, _ = batch_with_warning(scenes, "mirror", transform)
    expected = v1.ToTensor()(v1.Resize(40)(ImageOps.mirror(scenes.images[1]))) - 0.5
    assert levels_apart(images[1], expected).mean() < 0.5


def test_python_code_may_return_lists_and_dicts(scenes):
    def crops(image):
        return {"corners": [as_tensor(crop) for crop in v1.FiveCrop(16)(image)]}

    images, _ = batch_with_warning(scenes, "crops", T.Compose([T.CenterCrop(50), crops]))
    assert [corner.shape for corner in images["corners"]] == [(4, 3, 16, 16)] * 5


@pytest.mark.parametrize("module", [T, v1, v2])
def test_targets_reach_python_code_as_tv_tensors_and_carry_on(scenes, module):
    spy, columns = Spy(), ("mask", "boxes", "box_classes")
    first, rest = v2.CenterCrop((60, 80)), [module.RandomHorizontalFlip(1), module.PILToTensor()]
    batch = batch_with_warning(scenes, "Spy", v2.Compose([first, spy, *rest]), columns=columns)
    image, target = spy.inputs
    assert isinstance(image, Image.Image)
    assert isinstance(target["mask"], tv_tensors.Mask)
    assert (target["boxes"].canvas_size, target["labels"].tolist()) == ((60, 80), [1, 2])
    expected = scenes.batch(v2.Compose([first, *rest]), columns=columns)
    torch.testing.assert_close(list(batch), list(expected))


def test_a_mask_alone_is_the_second_argument(scenes):
    def erase_class(image, mask):
        return as_tensor(image), mask.masked_fill(mask == 1, 0)

    _, masks = batch_with_warning(scenes, "erase_class", erase_class, columns=("mask",))
    assert masks.unique().tolist() == [0, 2, 3]


@pytest.mark.filterwarnings("ignore::filmstrip.FilmstripWarning")
@pytest.mark.parametrize(
    ("code", "message"),
    [(lambda image: image, "takes one argument.*Lambda"), (lambda image, _: image, "return both")],
)
def test_python_code_that_would_lose_the_mask_is_refused(scenes, code, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        scenes.batch(T.Compose([code, T.ToTensor()]), columns=("mask",))


def test_lambda_leaves_targets_alone(scenes):
    transform = T.Compose([T.Lambda(ImageOps.invert), T.PILToTensor()])
    images, masks = batch_with_warning(scenes, "Lambda", transform, columns=("mask",))
    assert images[0].equal(255 - as_tensor(scenes.images[0]))
    assert masks[0].equal(scenes.masks[0])


@pytest.mark.parametrize("last", [v1.RandomAutocontrast(1), ImageOps.autocontrast])
@pytest.mark.filterwarnings("ignore::filmstrip.FilmstripWarning")
def test_in_mode_l_transforms_see_what_pil_would_give(scenes, last):
    transform = v1.Compose([v1.Pad(2, 50), v1.ColorJitter(saturation=(3, 3)), last, v1.ToTensor()])
    data = filmstrip.Dataset(scenes.path, transform, mode="L")
    assert levels_apart(data[0][0], transform(scenes.images[0].convert("L"))).mean() < 0.1


def test_calling_a_transform_spares_its_input_and_follows_torchs_seed():
    images = torch.rand(3, 16, 16).expand(2, -1, -1, -1).clone()
    before = images.clone()
    transform = T.Compose([T.ColorJitter(0.5, 0.5), T.RandomErasing(1), T.Normalize([1], [2])])
    torch.manual_seed(1)
    first, second = transform(images), transform(images)
    torch.manual_seed(1)
    assert transform(images).equal(first)
    assert first[0].equal(first[1])
    assert not first.equal(second)
    assert images.equal(before)


def test_torchvision_is_optional(scenes):
    code = f"""
import sys, warnings
sys.modules["torchvision"] = None
warnings.simplefilter("ignore")
import filmstrip
from filmstrip import transforms as T
steps = [T.RandomResizedCrop(16), T.ToImage(), lambda x, y: (+x, y), T.RandAugment(), T.Pad(1)]
data = filmstrip.Dataset({str(scenes.path)!r}, T.Compose(steps), columns=("mask", "boxes"))
image, mask, boxes = data[0]
print(*image.shape, *mask.shape, boxes.shape[1])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == ["3", "18", "18", "18", "18", "4"], result.stderr
