"""Paths, lists and globs of archives."""

import pytest

import filmstrip
from filmstrip._archive.locate import locate


def test_globs_sort_naturally_and_lists_keep_their_order(tmp_path):
    paths = [tmp_path / f"part-{number}.arrow" for number in (1, 2, 10)]
    for path in [*paths, odd := tmp_path / "a[1].arrow"]:
        path.touch()
    assert locate(tmp_path / "part-*.arrow") == locate(f"file://{tmp_path}/part-*") == paths
    assert locate([paths[2], str(odd)]) == [paths[2], odd]
    with pytest.raises(filmstrip.ArchiveNotFoundError, match="no archive matches"):
        locate(tmp_path / "none-*.arrow")
    for bad in ([], 7, b"path"):
        with pytest.raises(filmstrip.ArgumentError):
            locate(bad)
