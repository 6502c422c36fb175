"""A URL without `stream` is copied whole, once for the machine."""

import itertools
import os
import subprocess
import sys

import fsspec
import pytest

import filmstrip
from filmstrip._archive.locate import locate
from filmstrip._archive.remote import copies


def test_ranks_share_one_copy(s3, shards):
    code = f"from filmstrip._archive.locate import locate; print(*locate('{s3.url}/0.arrow'))"
    command = [sys.executable, "-c", code]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = {rank.communicate(timeout=120)[0].strip() for rank in ranks}
    assert s3.sent == shards.paths[0].stat().st_size
    found = locate(f"{s3.url}/*.arrow")
    assert printed == {str(found[0])}
    assert [each.read_bytes() for each in found] == [each.read_bytes() for each in shards.paths]


@pytest.mark.parametrize("plain", [False, True])
def test_a_faulty_network_gives_a_whole_copy(website, shards, plain, monkeypatch):
    monkeypatch.setattr(copies, "_PART_BYTES", 300_000)
    website.plain = plain
    website.faults = iter([503, 503, None, "cut", 500, "hang up", "cut", None, "cut"])
    assert locate(f"{website.url}/1.arrow")[0].read_bytes() == shards.paths[1].read_bytes()
    assert not list(website.faults)[1:]


def test_a_file_replaced_by_one_of_the_same_size_is_copied_again(server, shards):
    server.plain, data = True, shards.paths[0].read_bytes()
    if folder := getattr(server, "folder", None):
        os.utime(folder / "0.arrow", (0, 0))
    assert locate(f"{server.url}/0.arrow")[0].read_bytes() == data
    server.put("0.arrow", data[::-1])
    assert locate(f"{server.url}/0.arrow")[0].read_bytes() == data[::-1]


def test_a_url_that_is_signed_anew_is_not_copied_again(s3, shards):
    signer = fsspec.filesystem("s3")
    first, second = (signer.url(f"{s3.url}/0.arrow", expires) for expires in (600, 6000))
    assert first != second
    (copy,) = locate(first)
    assert copy.read_bytes() == shards.paths[0].read_bytes()
    assert locate(second) == [copy]


def test_a_query_may_choose_the_file_and_its_secrets_stay_out_of_errors(website):
    assert locate(f"{website.url}/0.arrow?split=a&sig=1") != locate(
        f"{website.url}/0.arrow?split=b&sig=1"
    )
    website.faults = itertools.repeat(403)
    with pytest.raises(filmstrip.ArchiveError, match=r"cannot read .*403") as caught:
        locate(f"{website.url}/0.arrow?X-Amz-Signature=secret")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("name", ["0.arrow", "*.arrow"])
def test_a_copy_is_used_while_its_server_is_down(server, name):
    found = locate(f"{server.url}/{name}")
    assert len(found) == (4 if "*" in name else 1)
    server.stop()
    with pytest.warns(filmstrip.FilmstripWarning, match=r"cannot reach .* Using the copy"):
        assert locate(f"{server.url}/{name}") == found


@pytest.mark.parametrize("name", ["absent.arrow", "absent-*.arrow"])
def test_a_server_that_is_down_is_not_a_missing_archive(server, name):
    with pytest.raises(filmstrip.ArchiveNotFoundError, match="absent"):
        locate(f"{server.url}/{name}")
    server.stop()
    with pytest.raises(filmstrip.ArchiveError, match="cannot reach") as caught:
        locate(f"{server.url}/{name}")
    assert not isinstance(caught.value, FileNotFoundError)


def test_any_other_file_system(shards):
    memory = fsspec.filesystem("memory")
    memory.pipe("/filmstrip/0.arrow", shards.paths[0].read_bytes())
    expected = filmstrip.Dataset(shards.paths[0])[7]
    for stream in (None, "1MB"):
        assert filmstrip.Dataset("memory://filmstrip/*.arrow", stream=stream)[7] == expected
    memory.rm("/filmstrip", recursive=True)


@pytest.mark.parametrize("pattern", ["*/*.arrow", "**/*.arrow"])
def test_a_folder_that_fails_to_be_listed_is_asked_for_again(website, pattern):
    for number in range(4):
        (folder := website.folder / f"part-{number}").mkdir()
        (website.folder / f"{number}.arrow").rename(folder / f"{number}.arrow")
    website.faults = iter([None, None, None, *["hang up"] * 3])
    assert [path.name for path in locate(f"{website.url}/{pattern}")] == [
        f"{number}.arrow" for number in range(4)
    ]


def test_a_copy_is_used_if_the_file_system_cannot_even_connect(shards, monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionRefusedError("as FTP's does")

    fsspec.filesystem("memory").pipe("/down/0.arrow", shards.paths[0].read_bytes())
    found = locate("memory://down/0.arrow")
    monkeypatch.setattr(fsspec.core, "url_to_fs", refuse)
    with pytest.warns(filmstrip.FilmstripWarning, match="Using the copy"):
        assert locate("memory://down/0.arrow") == found
