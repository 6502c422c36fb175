"""Each loader at its best settings.

A contender gives the path that it reads, and a function that makes one pass as batch sizes.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import av
import numpy as np
import torch
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

import filmstrip
from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip.recipes import IMAGENET_MEAN, IMAGENET_STD

SIDE = 224
MEAN, STD = np.multiply(IMAGENET_MEAN, 255), np.multiply(IMAGENET_STD, 255)


def recipe(module, *to_floats):
    crop = [module.RandomResizedCrop(SIDE), module.RandomHorizontalFlip()]
    return module.Compose([*crop, *to_floats, module.Normalize(IMAGENET_MEAN, IMAGENET_STD)])


def checked(images):
    assert (tuple(images.shape[1:]), images.dtype) == ((3, SIDE, SIDE), torch.float32)
    return len(images)


def passes_of(loader):
    return lambda: (checked(images) for images, _ in loader)


def ours(inputs, threads, batch_size, size=256, cache=None):
    path = inputs.archive(size)
    data = filmstrip.Dataset(path, recipe(transforms, transforms.ToTensor()))
    options = {"shuffle": True, "device": "cpu", "threads": threads, "cache": cache}
    return path, passes_of(filmstrip.DataLoader(data, batch_size=batch_size, **options))


def torchvision(inputs, threads, batch_size, small=False, pil=True):
    path = inputs.jpegs(small)
    if pil:
        data = datasets.ImageFolder(path, recipe(transforms, transforms.ToTensor()))
    else:
        transform = recipe(v2, v2.ToDtype(torch.float32, scale=True))
        data = datasets.ImageFolder(path, transform, loader=lambda p: io.decode_image(p, "RGB"))
    options = {
        "num_workers": threads,
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    return path, passes_of(torch.utils.data.DataLoader(data, batch_size, True, **options))


def dali(inputs, threads, batch_size, small=False):
    from nvidia.dali import fn, pipeline_def, types

    path = inputs.jpegs(small)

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


def ffcv(inputs, threads, batch_size, mode):
    from ffcv import transforms as steps
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption

    path = inputs.beton(mode)
    image = [RandomResizedCropRGBImageDecoder((SIDE, SIDE)), steps.RandomHorizontalFlip()]
    image += [steps.NormalizeImage(MEAN, STD, np.float32), steps.ToTensor(), steps.ToTorchImage()]
    pipelines = {"image": image, "label": [IntDecoder(), steps.ToTensor()]}
    options = {"order": OrderOption.RANDOM, "os_cache": True, "pipelines": pipelines}
    return path, passes_of(Loader(str(path), batch_size, threads, **options))


def touched_tiles(archive, row):
    """The tiles under one of torchvision's random crops."""
    width, height = archive.sizes[row].tolist()
    shape = torch.empty(3, height, width, device="meta")
    top, left, down, across = transforms.RandomResizedCrop.get_params(
        shape, (0.08, 1), (3 / 4, 4 / 3)
    )
    if archive.array("transposed")[row]:
        top, left, down, across, width = left, top, across, down, height
    tile = archive.header.tile_format
    data, lengths = (archive.column(name)[row].as_py() for name in ("tiles", "tile_lengths"))
    starts, columns = np.cumsum([0, *lengths]), -(-width // tile.width)
    for y, x in product(
        range(top // tile.height, (top + down - 1) // tile.height + 1),
        range(left // tile.width, (left + across - 1) // tile.width + 1),
    ):
        yield data[starts[y * columns + x] : starts[y * columns + x + 1]]


def floor(inputs, threads, batch_size, slots=32):
    """Bare libavcodec: such tiles, spliced into strips beforehand, decoded and thrown away."""
    path = inputs.archive(256)
    archive = Archive(path)
    tile = archive.header.tile_format
    tiles = [each for row in range(len(archive)) for each in touched_tiles(archive, row)]
    random.shuffle(tiles)
    splice = _core.TileFormat(tile.parameter_sets, tile.filler).splice
    strips = [
        splice(tiles[at : at + slots], slots * tile.height) + bytes(64)
        for at in range(0, len(tiles), slots)
    ]
    remaining = iter(())

    def decode(_):
        codec = av.CodecContext.create("hevc", "r")
        codec.thread_count = 1
        return sum(len(codec.decode(av.Packet(strip))) for strip in remaining)

    def one_pass():
        nonlocal remaining
        remaining = iter(strips)
        with ThreadPoolExecutor(threads) as pool:
            assert sum(pool.map(decode, range(threads))) == len(strips)
        yield len(archive)

    return path, one_pass
