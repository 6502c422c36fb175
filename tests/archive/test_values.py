"""The sizes that masks claim, and the values of several archives that are read as one."""

import numpy as np
import pytest

import filmstrip
from filmstrip._archive import Archive, maps
from filmstrip._archive.values import Alignment, read_value
from filmstrip._archive.verify import find_damage
from support.building import Built, picture

BOX = {"image": picture(0), "boxes": [[0, 0, 9, 9]]}


@pytest.mark.parametrize(
    ("name", "encoder", "blob", "cause"),
    [
        (
            "mask",
            "encode_png",
            maps.encode_png(np.zeros((8, 8))),
            "8x8 pixels, and the image 40x30",
        ),
        ("instance_masks", "encode_masks", b"\xff" * 9, "4,294,967,295 of them, and 1 boxes"),
    ],
    ids=["mask", "instance_masks"],
)
def test_a_sealed_archives_claims_are_checked(tmp_path, monkeypatch, name, encoder, blob, cause):
    monkeypatch.setattr(maps, encoder, lambda _: blob)
    sample = BOX | {"mask": np.ones((30, 40), int), "instance_masks": np.ones((1, 30, 40))}
    archive = Built.build([sample], tmp_path / "a.arrow").archive
    with pytest.raises(filmstrip.ArchiveError, match=cause):
        read_value(archive, name, 0)
    assert [cause in str(error) for error in find_damage(archive)] == [True]


def test_archives_agree_on_their_classes_and_their_number_of_keypoints(tmp_path):
    archives = []
    for name, points in (("owl", 1), ("cat", 3)):
        sample = BOX | {"label": name, "box_classes": [name], "keypoints": [[[1, 2]] * points]}
        filmstrip.build([sample], tmp_path / f"{name}.arrow")
        archives.append(Archive(tmp_path / f"{name}.arrow"))
    alignment = Alignment(archives)
    assert alignment.classes == alignment.box_classes == ("owl", "cat")
    for number, archive in enumerate(archives):
        assert alignment.labels(archive, np.array([0, -1])).tolist() == [number, -1]
        assert alignment.read(archive, "box_classes", 0).tolist() == [number]
        assert alignment.read(archive, "keypoints", 0).shape == (1, 3, 3)
    filmstrip.build([BOX | {"box_classes": [0]}], tmp_path / "ids.arrow")
    with pytest.raises(filmstrip.ArchiveError, match=r"ids\.arrow has no class names"):
        Alignment([*archives, Archive(tmp_path / "ids.arrow")])
