import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """Other people's photos, which are not in the repository."""
    folder = os.environ.get("FILMSTRIP_TEST_DATA")
    if not folder:
        pytest.skip("needs real images: set FILMSTRIP_TEST_DATA")
    return Path(folder)
