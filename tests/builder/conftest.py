from itertools import count

import pytest

from support.building import CLASS_FILES, Built, pictures, write_folder


@pytest.fixture
def build(tmp_path):
    """Builds a new archive in this process, each time it is called."""
    numbers = count()
    return lambda source, **options: Built.build(
        source, tmp_path / f"built-{next(numbers)}.arrow", **options
    )


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "photos", pictures(CLASS_FILES))


@pytest.fixture(scope="session")
def many(tmp_path_factory):
    """A folder of enough images for several workers, and its archive."""
    base = tmp_path_factory.mktemp("many")
    source = write_folder(base / "photos", pictures(f"{n % 4}/{n}.png" for n in range(120)))
    return source, Built.build(source, base / "many.arrow")
