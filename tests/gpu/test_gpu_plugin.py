"""Without a GPU, `gpu` tests skip; under --require-gpu, they fail."""

import pytest
import torch


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [([], {"skipped": 2}), (["--require-gpu"], {"skipped": 1, "errors": 1})],
)
def test_require_gpu_turns_only_gpu_skips_into_failures(pytester, monkeypatch, options, outcomes):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    pytester.makeini("[pytest]\nmarkers = gpu")
    pytester.makepyfile(
        """
        import pytest

        def test_on_each_device(device):
            assert device == "cpu"

        def test_of_something_else():
            pytest.skip()
        """
    )
    pytester.runpytest("-p", "gpu.plugin", *options).assert_outcomes(passed=1, **outcomes)
