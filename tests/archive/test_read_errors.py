"""A read that fails is retried if its error may pass, and then raised. It is never skipped."""

import ctypes
import errno
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import filmstrip
from support.archives import build, write_annotations, write_class_folder
from support.routes import ROUTES, assert_equal, loader_on
from support.training import TESTS


@pytest.mark.forks
@pytest.mark.slow
def test_on_a_disk_that_fails(archive, tmp_path):
    library, source = tmp_path / "flaky_disk.so", Path(__file__).with_name("flaky_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    images = write_class_folder(tmp_path / "images", 2)
    masked = build(images, tmp_path / "masked.arrow", **write_annotations(images, tmp_path))
    environment = {"LD_PRELOAD": library, "PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
    command = [sys.executable, __file__, archive, masked]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def fail_reads(path, error, period=1):
    numbers = os.stat(path).st_ino, error, period
    return ctypes.CDLL(None).fail_reads(*map(ctypes.c_long, numbers))


def check_route(archive, route, passing_error):
    loader = loader_on(route, archive, on_error="skip")
    expected = list(loader)

    loader.set_epoch(0)
    fail_reads(archive, passing_error, period=5)
    assert_equal(list(loader), expected)
    assert fail_reads(archive, errno.EACCES) > 0

    with pytest.raises(filmstrip.ArchiveError, match=r"cannot read .* Permission denied"):
        next(iter(loader))
    fail_reads(archive, 0)
    loader.set_epoch(0)
    assert_equal(list(loader), expected)
    assert loader.stats()["skipped"] == 0


def check_giving_up(archive):
    loader = loader_on("fused", archive, on_error="skip", multibuffering=1)
    assert loader.dataset.dataset.samples  # reads the names, which the message needs
    batches = iter(loader)
    next(batches)
    fail_reads(archive, errno.EIO)
    with pytest.raises(filmstrip.ArchiveError, match=r"cannot read image 8 .*: Input/output error"):
        next(batches)
    assert fail_reads(archive, 0) == 6  # and not six for each of the batch's images
    assert_equal(list(batches), list(loader_on("fused", archive))[2:])


def check_headers_columns_and_masks(masked):
    def read():
        data = filmstrip.Dataset(
            masked, filmstrip.transforms.PILToTensor(), columns=["label", "mask"]
        )
        return list(filmstrip.DataLoader(data, on_error="skip", device="cpu", threads=1))

    expected = read()
    for period in (11, 12, 13):
        fail_reads(masked, errno.ESTALE, period)
        assert_equal(read(), expected)
    assert fail_reads(masked, 0) > 0


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*per sample")
    for number, name in enumerate(ROUTES):
        check_route(sys.argv[1], name, (errno.EIO, errno.ESTALE)[number % 2])
    check_giving_up(sys.argv[1])
    check_headers_columns_and_masks(sys.argv[2])
