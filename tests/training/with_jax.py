"""Checks the JAX example's hand-over, and then runs the example."""

import os
import runpy
import sys

import numpy as np
import torch

import filmstrip

os.environ["JAX_PLATFORMS"] = "cpu"
examples, archive = sys.argv[1:]
example = runpy.run_path(f"{examples}/train_jax.py")

data = filmstrip.Dataset(archive, filmstrip.recipes.torchvision_v1(15))
for layout in (torch.channels_last, torch.contiguous_format):
    loader = filmstrip.DataLoader(data, batch_size=3, device="cpu", memory_format=layout)
    held = [
        (example["to_jax"](images, labels)[0], images.data_ptr(), images.clone())
        for images, labels in loader
    ]
    list(loader)
    for array, address, expected in held:
        assert array.unsafe_buffer_pointer() == address
        np.testing.assert_array_equal(array, expected.permute(0, 2, 3, 1))

sys.argv[1:] = [archive, "--size=16", "--batch-size=8"]
example["main"]()
