import pickle
import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import filmstrip
from filmstrip._archive import Archive, write_archive, writer
from filmstrip._archive.checksums import ColumnChecksum
from filmstrip._archive.decode import decode_image
from filmstrip._archive.verify import find_damage
from support.archives import build, scene


def table_of(path):
    return pa.ipc.open_file(path).read_all()


def save(table, path, rows=None, **options):
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        file.write_table(table, rows)
    return path


def assert_same_images(one, other):
    for row in range(len(one)):
        np.testing.assert_array_equal(decode_image(one, row), decode_image(other, row))


def test_what_is_not_an_archive_gets_one_error_that_names_it(archive, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_bytes(archive.read_bytes()[:-100])
    (tmp_path / "movie.bzna").write_bytes(b"\0\0\0\x18ftypisom" + bytes(100))
    (tmp_path / "folder").mkdir()
    scene(9, 9).save(tmp_path / "image.png")
    table = table_of(archive)
    save(pa.table({"a": [1]}), tmp_path / "foreign")
    save(table, tmp_path / "packed", compression="zstd")
    save(table.drop_columns("name"), tmp_path / "fewer")
    newer = table.schema.metadata | {b"filmstrip.version": b"4"}
    save(table.replace_schema_metadata(newer), tmp_path / "newer")
    causes = {
        "missing": "there is no archive",
        "empty": "is empty",
        "short": "is truncated",
        "movie.bzna": "filmstrip build .*movie.bzna .*movie.arrow",
        "folder": "is a folder.*filmstrip build",
        "image.png": "not a filmstrip archive",
        "foreign": "Arrow file, but not a filmstrip archive",
        "packed": "saved again with compression",
        "fewer": "columns are not the ones",
        "newer": "format version 4.*upgrade filmstrip",
    }
    for name, cause in causes.items():
        with pytest.raises(filmstrip.ArchiveError, match=cause) as raised:
            filmstrip.Dataset(tmp_path / name)
        assert str(tmp_path / name) in str(raised.value)
    with pytest.raises(FileNotFoundError):
        filmstrip.Dataset(tmp_path / "missing")


def test_an_archive_saved_again_in_other_record_batches_still_loads(archive, tmp_path):
    again = Archive(save(table_of(archive), tmp_path / "again.arrow", rows=5))
    assert_same_images(Archive(archive), again)
    (note,) = find_damage(again)
    assert "images and columns are intact" in str(note)


def test_an_edited_label_is_refused(archive, tmp_path):
    table = table_of(archive)
    at = table.schema.get_field_index("label")
    edited = save(table.set_column(at, "label", table["label"][::-1]), tmp_path / "edited.arrow")
    with pytest.raises(filmstrip.ArchiveError, match="'label' fails its checksum"):
        filmstrip.Dataset(edited)[0]


def test_the_bytes_do_not_depend_on_how_the_rows_arrive(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BATCH_BYTES", 9000)
    monkeypatch.setattr(writer, "_BATCH_ROWS", 5)
    original, table = Archive(archive), table_of(archive)
    for rows in (1, 7, 24):
        path = tmp_path / f"{rows}.arrow"
        write_archive(path, original.header, table.schema, lambda _, n=rows: table.to_batches(n))
        assert path.read_bytes() == (tmp_path / "1.arrow").read_bytes()
    assert pa.ipc.open_file(path).num_record_batches > 4
    assert Archive(path).fingerprint == original.fingerprint
    assert find_damage(Archive(path)) == []
    assert_same_images(original, Archive(path))


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3, 4],
        [True, False, None, True],
        ["a", "", None, "bc"],
        [[1.0], [], None, [2.0, None]],
        [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}, {"a": 2, "b": None}],
        [date(2020, 1, 1), None, date(1999, 2, 3), date(2000, 1, 1)],
        [Decimal("1.5"), None, Decimal("2.5"), Decimal("0.1")],
    ],
)
def test_column_checksums_follow_the_values_and_not_the_cuts(values):
    def digest(*arrays):
        checksum = ColumnChecksum(arrays[0].type)
        for array in arrays:
            checksum.update(array)
        return checksum.hexdigest()

    whole = pa.array(values)
    for cut in range(len(values) + 1):
        assert digest(whole[:cut], whole[cut:]) == digest(whole)
    assert len({digest(whole.take(np.roll(range(4), shift))) for shift in range(4)}) == 4


def test_a_pickled_dataset_refuses_another_archive_at_its_path(archive, tmp_path):
    path = shutil.copy(archive, tmp_path / "a.arrow")
    pickled = pickle.dumps(filmstrip.Dataset(path))
    assert len(pickle.loads(pickled)) == 24
    build([scene(8, 8)], path, force=True)
    with pytest.raises(filmstrip.ArchiveError, match="was replaced"):
        pickle.loads(pickled)
