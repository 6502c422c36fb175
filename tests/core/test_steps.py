"""The vector forms of the steps give exactly what the plain reference does."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from filmstrip import _core
from filmstrip import transforms as T
from filmstrip._plan import WARP_DTYPES, Filter
from filmstrip._planning import selfcheck, tensors
from filmstrip._planning.steps import Border, Grey, Operation

REFERENCE, *_ = KERNELS = sorted(_core.cpu_kernels(), key=lambda name: name != "reference")


def run(monkeypatch, kernel, *work):
    monkeypatch.setattr(tensors, "cpu_kernel", lambda: kernel)
    return tensors.run_steps(*work)


def noise(count, size, whole):
    levels = np.random.default_rng(0).integers(0, 256, (count, 3, *size[::-1]), np.uint8)
    return torch.from_numpy(levels if whole else levels / np.float32(255))


def assert_as_the_reference(monkeypatch, kernel, images, steps, size, dtype):
    actual, expected = (
        run(monkeypatch, name, images, steps, size, dtype) for name in (kernel, REFERENCE)
    )
    assert not expected.float().equal(images.float())
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize("whole", [True, False])
class TestVectorForms:
    @pytest.mark.parametrize("dtype", WARP_DTYPES)
    def test_every_operation_into_every_type(self, monkeypatch, kernel, whole, dtype):
        images = noise(len(Operation), selfcheck.SIZE, whole)
        steps = selfcheck.every_operation(whole)
        assert_as_the_reference(monkeypatch, kernel, images, steps, selfcheck.SIZE, dtype)

    @pytest.mark.parametrize("seed", range(24))
    def test_random_chains_on_random_sizes(self, monkeypatch, kernel, whole, seed):
        random, count = np.random.default_rng(seed), 12
        size = random.integers(1, 70, 2).tolist()
        choices, steps = selfcheck.every_operation(whole)[1:-1], []
        for sample in np.arange(count).repeat(4):
            step = choices[random.integers(len(choices))]
            if step.operations[0] in (Operation.RESIZE_ACROSS, Operation.RESIZE_DOWN):
                side = size[int(step.operations[0] == Operation.RESIZE_DOWN)]
                step = replace(step, numbers=np.array([[0, side / 2, 0.5, 1]]))
            settings = {
                "grey": Grey(random.integers(len(Grey))),
                "filter": Filter(random.integers(1, len(Filter))),
                "border": Border(random.integers(1, len(Border))),
            }
            steps.append(
                replace(step, samples=np.array([sample]), sizes=np.array([size]), **settings)
            )
        images = noise(count, size, whole)
        assert_as_the_reference(monkeypatch, kernel, images, steps, size, images.dtype)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_nan_stays_nan_in_half_precision(monkeypatch, kernel, dtype):
    monkeypatch.setattr(tensors, "cpu_kernel", lambda: kernel)
    image = torch.rand(3, 4, 3).to(dtype)
    image[:, 2, 1] = torch.nan
    assert T.Normalize([0.5] * 3, [2] * 3)(image).isnan().equal(image.isnan())


@pytest.mark.parametrize("kernel", KERNELS)
def test_noise_too_large_for_an_integer_gives_white(monkeypatch, kernel):
    monkeypatch.setattr(tensors, "cpu_kernel", lambda: kernel)
    assert T.GaussianNoise(mean=1e8)(noise(1, (20, 4), True)).eq(255).all()
