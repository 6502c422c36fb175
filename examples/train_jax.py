"""Trains a small convolutional network in JAX, which takes each batch by DLPack without a copy.

python examples/train_jax.py train.arrow
"""

import argparse
import itertools
import os

# By default JAX takes most of the GPU's memory at once, and the loader needs some too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import torch

import filmstrip
from filmstrip import recipes

WIDTHS = (3, 16, 32)
LEARNING_RATE = 0.2


def initial_weights(classes: int):
    keys = jax.random.split(jax.random.key(0), len(WIDTHS) - 1)
    kernels = [
        jax.nn.initializers.he_normal()(key, (3, 3, before, after))
        for key, (before, after) in zip(keys, itertools.pairwise(WIDTHS), strict=True)
    ]
    return kernels, jnp.zeros((WIDTHS[-1], classes))


def loss_of(weights, images, labels):
    kernels, head = weights
    for kernel in kernels:
        layout = ("NHWC", "HWIO", "NHWC")
        images = jax.lax.conv_general_dilated(images, kernel, (2, 2), "SAME", None, None, layout)
        images = jax.nn.relu(images)
    scores = jax.nn.log_softmax(images.mean(axis=(1, 2)) @ head)
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


@jax.jit
def step(weights, images, labels):
    loss, slopes = jax.value_and_grad(loss_of)(weights, images, labels)
    return jax.tree.map(lambda weight, slope: weight - LEARNING_RATE * slope, weights, slopes), loss


def to_jax(images: torch.Tensor, labels: torch.Tensor):
    """With `channels_last` the permuted images are contiguous NHWC, which is JAX's usual layout."""
    return jnp.from_dlpack(images.permute(0, 2, 3, 1)), jnp.from_dlpack(labels.int())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive")
    parser.add_argument("--size", type=int, default=64, help="of the crops")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    args = parser.parse_args()

    data = filmstrip.Dataset(args.archive, recipes.torchvision_v1(args.size))
    loader = filmstrip.DataLoader(
        data,
        batch_size=min(args.batch_size, len(data)),
        shuffle=True,
        drop_last=True,  # another batch size would be compiled anew
        seed=0,
        device=None if jax.default_backend() == "gpu" else "cpu",
        memory_format=torch.channels_last,
    )
    weights = initial_weights(len(data.classes))
    for epoch in range(args.epochs):
        total = 0.0
        for batch in loader:
            weights, loss = step(weights, *to_jax(*batch))
            total += loss
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
