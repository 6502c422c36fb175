"""Each loader at its best settings.

A contender gives the path that it reads, if any, and a function that makes one pass as batch sizes.
"""

import os

import numpy as np
import torch
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

import filmstrip
from filmstrip.recipes import IMAGENET_MEAN, IMAGENET_STD

SIDE = 224
MEAN, STD = np.multiply(IMAGENET_MEAN, 255), np.multiply(IMAGENET_STD, 255)


def recipe(module, *to_floats):
    crop = [module.RandomResizedCrop(SIDE), module.RandomHorizontalFlip()]
    return module.Compose([*crop, *to_floats, module.Normalize(IMAGENET_MEAN, IMAGENET_STD)])


def cifar_recipe():
    crop = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    to_floats = [transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
    return transforms.Compose([*crop, *to_floats])


def passes_of(loader, side=SIDE):
    def checked(images):
        assert (tuple(images.shape[1:]), images.dtype) == ((3, side, side), torch.float32)
        return len(images)

    return lambda: (checked(images) for images, _ in loader)


def ours(inputs, threads, batch_size, kind="source", cache=None, kernel="", **build_options):
    os.environ["FILMSTRIP_CPU_KERNEL"] = kernel  # each contender has a process of its own
    path = inputs.archive(kind, **build_options)
    transform = cifar_recipe() if kind == "tiny" else recipe(transforms, transforms.ToTensor())
    options = {"shuffle": True, "device": "cpu", "threads": threads, "cache": cache}
    loader = filmstrip.DataLoader(
        filmstrip.Dataset(path, transform), batch_size=batch_size, **options
    )
    return path, passes_of(loader, 32 if kind == "tiny" else SIDE)


def stock_loader(data, threads, batch_size):
    options = {"persistent_workers": True, "multiprocessing_context": "fork"}
    return torch.utils.data.DataLoader(data, batch_size, True, num_workers=threads, **options)


def torchvision(inputs, threads, batch_size, kind="source", pil=True):
    path = inputs.tree(kind)
    if pil:
        data = datasets.ImageFolder(path, recipe(transforms, transforms.ToTensor()))
    else:
        transform = recipe(v2, v2.ToDtype(torch.float32, scale=True))
        data = datasets.ImageFolder(path, transform, loader=lambda p: io.decode_image(p, "RGB"))
    return path, passes_of(stock_loader(data, threads, batch_size))


def cifar(inputs, threads, batch_size):
    """torchvision's own class, over our arrays in place of its download."""
    data = datasets.CIFAR10.__new__(datasets.CIFAR10)
    data.data, data.transform, data.target_transform = inputs.tiny(), cifar_recipe(), None
    data.targets = [0] * len(data.data)
    return None, passes_of(stock_loader(data, threads, batch_size), 32)


def dali(inputs, threads, batch_size, kind="source"):
    from nvidia.dali import fn, pipeline_def, types

    path = inputs.tree(kind)

    @pipeline_def(batch_size=batch_size, num_threads=threads, device_id=None)
    def graph():
        files, labels = fn.readers.file(file_root=str(path), shuffle_after_epoch=True)
        images = fn.decoders.image_random_crop(files, random_area=[0.08, 1], num_attempts=10)
        images = fn.resize(images, size=[SIDE, SIDE], interp_type=types.INTERP_TRIANGULAR)
        flip = fn.random.coin_flip()
        return fn.crop_mirror_normalize(images, mean=list(MEAN), std=list(STD), mirror=flip), labels

    pipeline = graph()
    pipeline.build()
    # Its batches are left in its own buffers; its PyTorch iterator would copy them.
    return path, lambda: (len(pipeline.run()[0]) for _ in range(inputs.images // batch_size))


def ffcv(inputs, threads, batch_size, mode, long_side=None):
    from ffcv import transforms as steps
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption

    path = inputs.beton(mode, long_side)
    image = [RandomResizedCropRGBImageDecoder((SIDE, SIDE)), steps.RandomHorizontalFlip()]
    image += [steps.NormalizeImage(MEAN, STD, np.float32), steps.ToTensor(), steps.ToTorchImage()]
    pipelines = {"image": image, "label": [IntDecoder(), steps.ToTensor()]}
    options = {"order": OrderOption.RANDOM, "os_cache": True, "pipelines": pipelines}
    return path, passes_of(Loader(str(path), batch_size, threads, **options))
