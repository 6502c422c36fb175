"""Skips the tests marked `gpu` where there is none. With --require-gpu, any such skip fails."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="count a skipped `gpu` test as a failure"
    )


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on the CPU, and again on the GPU where there is one."""
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("gpu") and item.config.getoption("require_gpu"):
        report.outcome = "failed"
        report.longrepr = f"--require-gpu allows no skips: {report.longrepr[-1]}"
    return report
