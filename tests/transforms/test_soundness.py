"""Whatever is planned gives what calling it would: a corpus of awkward transforms."""

import copy
import functools
import shutil
import subprocess
import types
import warnings
from unittest import mock

import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.utils.data import default_collate
from torchvision import transforms as v1
from torchvision.transforms import functional as F
from torchvision.transforms import v2

from filmstrip import FilmstripWarning
from filmstrip import transforms as T
from filmstrip._adapters import bytecode
from filmstrip._program import compile_transform
from support.scenes import ALIKE, as_tensor

CROP, FLIP, FLOATS = v1.CenterCrop(24), v1.RandomHorizontalFlip(1), v1.ToTensor()
side = 24


class Blur(v1.RandomApply):
    """As in DINOv2."""

    def __init__(self, *, p=1.0, radius=1.5):
        self.radius = radius
        super().__init__([v1.GaussianBlur(9, (radius, radius))], p=p)

    def describe(self):
        return self.radius


class SmallCrop(v2.CenterCrop):
    def __init__(self):
        super().__init__(9)


class OurSmallCrop(T.CenterCrop):
    def __init__(self):
        super().__init__(9)


class Inverting:
    def forward(self, image):
        return ImageOps.invert(image)


class Mixed(Inverting, v1.CenterCrop):
    pass


class Corner(v1.RandomCrop):
    get_params = staticmethod(lambda image, size: (0, 0, *size))


class Switch:
    def __init__(self, train, extra=None):
        self.train, self.extra, self.sizes = train, extra, [24, 24]

    def __call__(self, image):
        if self.extra is not None:
            image = self.extra(image)
        if self.sizes == [24, 24] and isinstance(self.sizes, list):
            image = CROP(image)
        return FLIP(image) if self.train else image


class Standardise:
    """Its method sets what its next step reads."""

    mean, std = 0.0, 1.0

    def measure(self, image):
        self.mean, self.std = image.mean().item(), image.std().item()
        return image

    def __call__(self, image):
        image = self.measure(FLOATS(image))
        return v1.Normalize(self.mean, self.std)(image)


class RunningMean(Standardise):
    """One sample sets what the next reads."""

    def __call__(self, image):
        return self.measure(v1.Normalize(self.mean, 1)(FLOATS(image)))


class Marked:
    """Its attributes have the names of ours."""

    def __init__(self):
        self._source = self.call = self.transform = self.step = FLOATS
        self.__name__, self.transforms, self._labels_getter = "ToTensor", [CROP], len

    def __call__(self, image):
        return self._source(image).flip(0)


class Impostor:
    __module__ = "torchvision.transforms.transforms"

    def __call__(self, image):
        return ImageOps.flip(image)


Impostor.__name__ = "Identity"


def edits_a_later_step():
    pad = v1.Pad(2)

    def darken(image):
        pad.fill = image.getpixel((0, 0))
        return image

    return v1.Compose([pad, darken])


def edits_a_list():
    steps = [CROP]

    def grow(image):
        steps.append(FLIP)
        return image

    return lambda image: grow(v1.Compose(steps)(image))


def edits_a_cell():
    fill = 0

    def brighten(image):
        nonlocal fill
        fill += 40
        return image

    return lambda image: brighten(v1.Pad(3, fill)(image))


def edits_a_global():
    global side
    side = 24

    def shrink(image):
        global side
        side -= 2
        return image.resize((8, 8))

    return lambda image: shrink(v1.CenterCrop(side)(image))


def rotates_its_steps():
    steps = [FLIP, v1.Grayscale(3)]
    return lambda image: (steps.reverse(), steps[0](image))[1]


def changed(transform, **attributes):
    vars(transform).update(attributes)
    return transform


def hooked():
    (crop := v1.CenterCrop(24)).register_forward_hook(lambda *call: ImageOps.flip(call[2]))
    return crop


def overwritten_forward():
    steps = nn.Sequential(CROP)
    return changed(
        steps, forward=functools.partial(lambda f, x: ImageOps.flip(f(x)), steps.forward)
    )


def as_floats(image):
    return image if isinstance(image, torch.Tensor) else F.to_tensor(image)


def to_rgb(image):
    if image.mode != "RGB":
        image = image.convert("RGB")
    assert not torch.is_tensor(image)
    return image


def checks_midway(image):
    image = v1.Grayscale()(image)
    return FLIP(image) if image.mode in {"L", "1"} and hasattr(image, "convert") else image


def aliased(image):
    first = second = FLOATS(image)
    second *= 2
    return [first, second]


def forgiving(image):
    try:
        return image.rotate(180)
    except Exception:
        return CROP(image)


def same_object(image):
    return CROP(image) if v2.Identity()(image) is image else FLIP(image)


PLANNED = {
    "a subclass that sets arguments": Blur,
    "one of v2's": SmallCrop,
    "one of ours": OurSmallCrop,
    "identity": lambda: lambda image: image,
    "identity in a Lambda": lambda: v1.Compose([CROP, v1.Lambda(lambda image: image), FLOATS]),
    "a check of the type": lambda: v1.Compose([as_floats, as_floats]),
    "a check of the mode": lambda: v1.Compose([to_rgb, v1.Grayscale(), to_rgb]),
    "a check midway": lambda: checks_midway,
    "a check of the class": lambda: lambda x: CROP(x) if type(x) is Image.Image else x,
    "a check of the dtype": lambda: v1.Compose(
        [v1.PILToTensor(), lambda x: x.float() / 255 if x.dtype == torch.uint8 else x]
    ),
    "a switch that is on": lambda: Switch(True, v1.Pad(1)),
    "a switch that is off": lambda: Switch(False),
    "to -1..1": lambda: v1.Compose([FLOATS, lambda x: x * 2 - 1]),
    "from the left": lambda: v1.Compose([FLOATS, v1.Pad(2), lambda x: 1 - 0.5 * (3 + x)]),
    "in place": lambda: v1.Compose([FLOATS, lambda x: x.mul_(2).sub_(1)]),
    "bytes divided": lambda: v1.Compose([v1.PILToTensor(), lambda x: x / 127.5 - 1]),
    "functions": lambda: lambda x: F.normalize(F.to_tensor(F.center_crop(x, 20)), [0.5], std=[2]),
    "grey and back": lambda: lambda image: image.convert("L").convert("RGB"),
    "a generator": lambda: lambda image: tuple(step(image) for step in (CROP, FLIP)),
    "unpacking": lambda: lambda image: (*map(CROP, [image, FLIP(image)]), image),
    "a fill that v2 does not read": lambda: changed(v2.Pad(3, fill=9), fill=200),
}
CALLED = {
    "a mixin": lambda: Mixed(24),
    "a subclass's get_params": lambda: Corner(16),
    "a method that sets what is read next": Standardise,
    "or what the next sample reads": RunningMean,
    "our own attributes' names": Marked,
    "a library's module and name": Impostor,
    "code that edits a step": edits_a_later_step,
    "a list": edits_a_list,
    "a cell": edits_a_cell,
    "a global": edits_a_global,
    "a wrapper that edits its list": rotates_its_steps,
    "a hook": hooked,
    "a forward on the instance": overwritten_forward,
    "a get_params on the instance": lambda: changed(v1.RandomCrop(9), get_params=Corner.get_params),
    "a table on the instance": lambda: changed(
        v2.RandAugment(), _AUGMENTATION_SPACE={"Identity": (lambda *_: None, False)}
    ),
    "other types on the instance": lambda: changed(v2.Pad(3), _transformed_types=(torch.Tensor,)),
    "bytes that wrap around": lambda: v1.Compose([v1.PILToTensor(), lambda x: x * 2]),
    "a power": lambda: v1.Compose([FLOATS, lambda x: x**2]),
    "an output changed in place": lambda: aliased,
    "a check of the size": lambda: lambda image: FLIP(image) if image.width > 50 else image,
    "a check of the pixels": lambda: v1.Compose([FLOATS, lambda x: FLIP(x) if x.max() else x]),
    "a caught error": lambda: forgiving,
    "the image's identity": lambda: same_object,
}


def assert_as_if_called(scenes, make):
    """Gives whether anything ran per sample."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", FilmstripWarning)
        ours, _ = scenes.batch(make())
    transform, results = make(), []
    for row in ALIKE:
        result = transform(scenes.images[row].copy())
        results.append(list(map(as_tensor, result if type(result) in (list, tuple) else [result])))
    for view, expected in zip(
        ours if type(ours) is list else [ours], default_collate(results), strict=True
    ):
        assert (view.shape, view.dtype) == (expected.shape, expected.dtype)
        level = 1 / 255 if view.is_floating_point() else 1
        assert (view.double() - expected).abs().mean() < 0.7 * level
    return any("cannot be planned" in str(each.message) for each in seen)


@pytest.mark.parametrize("name", PLANNED | CALLED)
def test_the_loader_gives_what_a_call_does(scenes, name):
    assert assert_as_if_called(scenes, (PLANNED | CALLED)[name]) == (name in CALLED)


def keep(image, *_, **__):
    return image


TABLE = v2.RandAugment._AUGMENTATION_SPACE


@pytest.mark.parametrize(
    ("transform", "patch"),
    [
        (v1.RandomCrop(9), mock.patch.object(v1.RandomCrop, "get_params", Corner.get_params)),
        (FLIP, mock.patch.object(type(FLIP), "forward", v1.RandomVerticalFlip.forward)),
        (FLIP, mock.patch.object(type(FLIP), "__call__", lambda _, image: image)),
        (FLIP, mock.patch.object(F, "hflip", functools.wraps(F.hflip)(lambda image: image))),
        (FLIP, mock.patch.object(F, "hflip", mock.Mock(side_effect=keep))),
        (FLIP, mock.patch.object(v1._functional_pil, "hflip", keep)),
        (FLIP, mock.patch.object(F, "hflip", F.vflip)),
        (
            v2.RandomHorizontalFlip(),
            mock.patch.object(v2.functional, "horizontal_flip", v2.functional.vflip),
        ),
        (v2.Pad(2), mock.patch.object(v2.Transform, "_call_kernel", keep)),
        (v2.RandAugment(), mock.patch.dict(TABLE, {"Identity": TABLE["Identity"]}, clear=True)),
        (v2.RandAugment(), mock.patch.dict(TABLE, Rotate=TABLE["ShearX"])),
        (v2.RandAugment(), mock.patch.dict(TABLE, Rotate=(lambda *_: torch.zeros(31), True))),
        (v2.RandAugment(), mock.patch.dict(TABLE, Rotate=(TABLE["Rotate"][0], False))),
        (v1.RandAugment(), mock.patch.object(v1.autoaugment, "_apply_op", keep)),
        (T.Pad(2), mock.patch.object(T.Pad, "__call__", lambda _, image: image)),
        (as_floats, mock.patch.object(F, "to_tensor", F.hflip)),
    ],
)
def test_a_library_is_planned_only_while_its_code_and_tables_are_as_shipped(transform, patch):
    assert (program := compile_transform(transform)).unplanned is None
    with patch:
        assert compile_transform(transform, previous=program).unplanned
    assert compile_transform(transform).unplanned is None


class Counter:
    calls = 0

    def __call__(self, image):
        self.calls += 1
        return image.copy()


def test_code_that_changes_only_itself_leaves_the_steps_before_it_planned():
    class Views:
        def __init__(self):
            self.first = self.second = v1.Compose([v1.RandomResizedCrop(8), Counter(), FLOATS])

        def __call__(self, image):
            return [self.first(image), self.second(image)]

    assert "fused into the warp: RandomResizedCrop" in compile_transform(Views()).explain()


def test_a_program_is_kept_while_its_settings_are_the_same():
    crop = v2.CenterCrop(8)
    transform = v1.Compose(
        [Switch(True, crop), v1.Lambda(ImageOps.flip), T.RandAugment(), Counter()]
    )
    program = compile_transform(transform)
    assert compile_transform(transform, previous=program) is program
    assert compile_transform(copy.deepcopy(transform), previous=program) is not program
    crop.size = (9, 9)
    assert compile_transform(transform, previous=program) is not program


SETTINGS = types.SimpleNamespace(steps=[CROP], mean=torch.zeros(3))


class Configured:
    fill = 0

    def __call__(self, image):
        for step in SETTINGS.steps:
            image = step(image)
        return v1.Normalize(SETTINGS.mean, 1)(FLOATS(v1.Pad(side, self.fill)(image)))


@pytest.mark.parametrize(
    "edit",
    [
        lambda patch: patch.setitem(globals(), "side", 3),
        lambda patch: patch.setattr(Configured, "fill", 9),
        lambda patch: patch.setattr(CROP, "size", (5, 5)),
        lambda patch: patch.setattr(v1, "Pad", v1.CenterCrop),
        lambda patch: SETTINGS.steps.append(FLIP),
        lambda patch: SETTINGS.mean.add_(1),
    ],
)
def test_an_edit_of_anything_that_a_wrapper_reads_makes_a_new_program(edit, monkeypatch):
    program = compile_transform(transform := Configured())
    assert program.unplanned is None
    assert program.is_unchanged(transform)
    edit(monkeypatch)
    assert compile_transform(transform, previous=program) is not program


# It runs without torch, under each Python that is at hand.
READ_BYTECODE = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("bytecode", sys.argv[1])
sys.modules["bytecode"] = bytecode = importlib.util.module_from_spec(spec)
spec.loader.exec_module(bytecode)
plain = [
    "return tuple(t(x) for t in ts)", "return [t(x) for t in ts if t is not None]",
    "return {f'v{i:02}{k!r}': t(x) for i, t in enumerate(ts)}", "return (*map(t, xs), x)",
    "return list(t(x) for _ in range(2)) + ts[1:]", "a, *b = t(*x, **k); return a",
    "return x if isinstance(x, A) or not self.on and x.mode in {'L', 'P'} else -t(x)",
    "assert x.mode == 'RGB', 'grey'; x *= 2; return 1 - x / 255", "xs[:1] = [x]; return xs",
    "return t(x) if type(x) is A.B else x", "while n > 0: x, n = t(x), n - 1",
]
other = [
    "import os", "self.n = 1", "global n; n = 1", "return x.__class__", "return t(x) is x",
    "try: t(x)\\n except E: pass", "with a: pass", "del self.n",
]
for body in plain + other:
    exec(f"def f(self, x, n=0):\\n {body}".replace("n=0", "m" if "global" in body else "n"))
    assert (bytecode.plain_globals(f.__code__) is not None) == (body in plain), body
"""


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_the_same_code_is_plain_on_every_python(version):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"there is no python{version}")
    subprocess.run([python, "-I", "-c", READ_BYTECODE, bytecode.__file__], check=True)
