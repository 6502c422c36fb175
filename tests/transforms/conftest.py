import pytest
import torch

from support.scenes import Scenes


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return Scenes.build(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(autouse=True)
def _repeatable_and_single_threaded():
    """On images this small, torch's threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
