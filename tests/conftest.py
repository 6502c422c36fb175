import multiprocessing
import os
import signal
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from support.archives import build, write_class_folder

pytest_plugins = ["gpu.plugin", "pytester"]

# A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Many tests give workers local functions, which only a fork passes on. The tests of spawned workers
# ask for them.
if sys.version_info >= (3, 14):
    multiprocessing.set_start_method("fork", force=True)


@pytest.fixture(scope="session")
def real_data():
    """Other people's photos, which are not in the repository."""
    folder = os.environ.get("FILMSTRIP_TEST_DATA")
    if not folder:
        pytest.skip("needs real images: set FILMSTRIP_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def photos_archive(real_data, tmp_path_factory):
    """The real photos, built with the defaults, once for all of a run's processes."""
    folder = tmp_path_factory.getbasetemp()
    path = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "photos.arrow"
    with FileLock(path.with_suffix(".turn")):
        if not path.exists():
            build(real_data / "photos", path, qp=None, workers=2)
    return path


@pytest.fixture(scope="session")
def class_folder(tmp_path_factory):
    """24 generated images of various sizes, none under 64 pixels, in 4 classes."""
    return write_class_folder(tmp_path_factory.mktemp("classes"), 24)


@pytest.fixture(scope="session")
def archive(class_folder, tmp_path_factory):
    """The archive of `class_folder`, in H.265. Tests must not change it."""
    return build(class_folder, tmp_path_factory.mktemp("archive") / "classes.arrow")
