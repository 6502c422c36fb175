"""What is public is promised for ever, so a new name must be added here on purpose."""

import pytest
import torch

import filmstrip
from filmstrip import operations, recipes
from filmstrip import transforms as T

RELEASED = {
    filmstrip: """
        ArchiveError ArchiveNotFoundError ArgumentError BuildError DataLoader Dataset DeviceError
        Error FilmstripWarning Prefetcher Sampler build extract merge operations recipes transforms
        BucketSampler edit ImageFolder
    """,
    operations: """
        BiasTransform CenterResizedCrop ColorTransform ConstantBiasTransform ConstantColorTransform
        ConstantNormTransform ConstantOOBTransform ConstantWarpTransform NormTransform OOBTransform
        RandomResizedCrop SimilarityTransform WarpTransform
    """,
    recipes: """
        IMAGENET_MEAN IMAGENET_STD dino evaluation mixup_or_cutmix segmentation simclr timm
        torchvision_v1 torchvision_v2
    """,
    T: """
        BucketCrop
        CenterCrop ColorJitter Compose ConvertImageDtype CutMix GaussianBlur GaussianNoise
        Grayscale Identity InterpolationMode Lambda MixUp MultiView Normalize PILToTensor Pad RGB
        RandAugment RandomAdjustSharpness RandomAffine RandomApply RandomAutocontrast RandomChoice
        RandomCrop RandomEqualize RandomErasing RandomGamma RandomGrayscale RandomHorizontalFlip
        RandomInvert RandomOrder RandomPerspective RandomPosterize RandomResize RandomResizedCrop
        RandomRotation RandomShortestSize RandomSolarize RandomVerticalFlip Resize
        SanitizeBoundingBoxes ScaleJitter ToDtype ToImage ToPureTensor ToTensor TrivialAugmentWide
    """,
}


@pytest.mark.parametrize("module", RELEASED, ids=lambda module: module.__name__)
def test_the_public_names_are_the_released_ones(module):
    public = {name for name in dir(module) if not name.startswith("_")}
    assert public == set(module.__all__) == set(RELEASED[module].split())
    assert all(getattr(module, name) is not None for name in public)


def test_mixing_takes_a_batch_whole_or_as_two_arguments():
    batch = torch.rand(4, 3, 8, 8), torch.arange(4)
    results = []
    for arguments in ((batch,), batch):
        torch.manual_seed(0)
        results.append(list(T.MixUp(num_classes=4)(*arguments)))
    torch.testing.assert_close(*results)


def test_likely_slips_are_named(archive, class_folder, tmp_path):
    slips = {
        "loader or a dataset": lambda: filmstrip.Prefetcher(str(archive)),
        "cache": lambda: filmstrip.DataLoader(filmstrip.Dataset(archive), cache=8e9),
        "first entry": lambda: filmstrip.Dataset(archive, columns=["image"]),
        "subset": lambda: filmstrip.Dataset(archive)[1:3],
        "folder": lambda: filmstrip.build(class_folder, f"{tmp_path}/out/"),
    }
    for message, slip in slips.items():
        with pytest.raises(filmstrip.Error, match=message):
            slip()
