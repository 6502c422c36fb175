"""DALI's nearest pipelines to the heavy recipes, on the CPU.

They do less than the recipes: no MixUp, CutMix or erasing, and colours in a fixed order.
"""

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import rand_augment, trivial_augment

from filmstrip.recipes import IMAGENET_MEAN, IMAGENET_STD

MEAN, STD = (np.multiply(each, 255).tolist() for each in (IMAGENET_MEAN, IMAGENET_STD))
LINEAR, CUBIC = types.INTERP_TRIANGULAR, types.INTERP_CUBIC


def chance(probability):
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def normalized(images):
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=fn.random.coin_flip())


def with_policy(side, kind, policy):
    def views(files):
        images = fn.decoders.image_random_crop(files, random_area=[0.08, 1])
        return [normalized(policy(fn.resize(images, size=[side, side], interp_type=kind)))]

    return views


def distorted(images, side, area, kind, jitter, blur):
    images = fn.random_resized_crop(images, size=side, random_area=area, interp_type=kind)
    if chance(0.8):
        brightness, contrast, saturation, hue = [fn.random.uniform(range=[-x, x]) for x in jitter]
        factors = {"brightness": 1 + brightness, "contrast": 1 + contrast}
        images = fn.color_twist(images, saturation=1 + saturation, hue=360 * hue, **factors)
    if chance(0.2):
        images = fn.saturation(images, saturation=0)
    if chance(blur):
        images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=[0.1, 2]))
    return normalized(images)


def simclr(files):
    images = fn.decoders.image(files)
    return [distorted(images, 224, [0.08, 1], LINEAR, (0.8, 0.8, 0.8, 0.2), 0.5) for _ in range(2)]


def dino(files):
    images, jitter = fn.decoders.image(files), (0.4, 0.4, 0.2, 0.1)
    views = [(224, [0.4, 1], 1.0), (224, [0.4, 1], 0.1), *[(96, [0.05, 0.4], 0.5)] * 8]
    return [distorted(images, side, area, CUBIC, jitter, blur) for side, area, blur in views]


VIEWS = {
    "V2": with_policy(176, LINEAR, lambda images: trivial_augment.trivial_augment_wide(images)),
    "RandAugment": with_policy(224, CUBIC, lambda images: rand_augment.rand_augment(images, 2, 27)),
    "SimCLR": simclr,
    "DINO": dino,
}


class Loader:
    """Its batches are left in DALI's own buffers."""

    def __init__(self, name, photos, batches, batch_size, threads):
        @pipeline_def(
            batch_size=batch_size, num_threads=threads, device_id=None, enable_conditionals=True
        )
        def graph():
            files, labels = fn.readers.file(file_root=str(photos), random_shuffle=True)
            return (*VIEWS[name](files), labels)

        self._pipeline, self._batches = graph(), batches
        self._pipeline.build()

    def __iter__(self):
        for _ in range(self._batches):
            yield None, self._pipeline.run()[-1]
