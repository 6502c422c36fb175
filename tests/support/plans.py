"""Random warps, for comparing kernels with the plain reference."""

import numpy as np
import torch

from filmstrip._plan import Plan

SIZES = [(1, 1), (2, 3), (32, 32), (333, 201), (201, 333), (16, 700), (700, 16), (400, 400)]


def random_plan(archive, rng, kind):
    count = len(archive)
    sizes = archive.sizes.astype(float)
    plan = Plan.identity(archive.sizes)
    plan.dtype = torch.float32
    plan.size[:] = out = rng.integers(1, 70, 2)
    zoom = np.exp(rng.uniform(-2.5, 0.5, (count, 2))) * rng.choice([-1, 1], (count, 2))
    linear = np.eye(2) * (zoom * sizes / out)[:, :, None]
    if kind != "aligned":
        angle = rng.uniform(0, 7)
        linear = linear @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    plan.homography[:, :2, :2] = linear
    plan.homography[:, :2, 2] = rng.random((count, 2)) * sizes - linear @ (out / 2)
    if kind == "perspective":
        plan.homography[:, 2, :2] = rng.uniform(-1.2, 1.2, (count, 2)) / out
    if rng.random() < 0.5:
        corners = np.sort(rng.integers(0, sizes[:, None] + 1, (count, 2, 2)), axis=1)
        plan.window[:] = corners.reshape(count, 4)
        plan.visible[:] = plan.window + rng.random((count, 4)) * (2, 2, -2, -2)
    plan.filter[:] = rng.integers(3, size=count)
    plan.antialias[:] = rng.random(count) < 0.8
    plan.colour += rng.uniform(-0.05, 0.05, plan.colour.shape)
    plan.tint[::2] += np.linspace(-0.1, 0.1, 12).reshape(3, 4)
    plan.bias[:], plan.scale[:] = rng.uniform(0, 20, (count, 3)), rng.uniform(0.5, 1, (count, 3))
    plan.fill[:] = rng.uniform(0, 255, (count, 3))
    return plan
