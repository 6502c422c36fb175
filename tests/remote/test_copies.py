"""A URL without `stream` is copied whole, once for the machine."""

import subprocess
import sys

import fsspec
import pytest

import filmstrip
from filmstrip._archive import Archive
from filmstrip._archive.locate import locate
from filmstrip._archive.remote import copies


def test_ranks_share_one_copy(s3, shards):
    code = f"from filmstrip._archive.locate import locate; print(*locate('{s3.url}/0.arrow'))"
    command = [sys.executable, "-c", code]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = {rank.communicate(timeout=120)[0].strip() for rank in ranks}
    assert 1 < s3.sent / shards.paths[0].stat().st_size < 1.01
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


def test_a_relabelled_archive_replaces_its_copy(server, shards, cache, relabelled):
    server.plain, url = True, f"{server.url}/0.arrow"
    (old,) = locate(url)
    notes = old.parent.with_name("notes.txt")
    notes.write_text("mine")
    server.put("0.arrow", relabelled)
    (new,) = locate(url)
    assert new.read_bytes() == relabelled
    assert list(cache.rglob("*.arrow")) == [new]
    assert notes.exists()


def test_a_download_that_is_damaged_on_the_way_is_not_kept(website, shards):
    website.faults = iter([None, None, "flip"])
    assert locate(f"{website.url}/0.arrow")[0].read_bytes() == shards.paths[0].read_bytes()
    assert not list(website.faults)


@pytest.mark.parametrize("where", ["server", "copy"])
def test_a_copy_in_which_damage_was_found_is_fetched_again(website, shards, where):
    url, intact = f"{website.url}/0.arrow", shards.paths[0].read_bytes()
    damaged = bytearray(intact)
    damaged[Archive(shards.paths[0]).extent("tiles", 40)[0] + 30] ^= 1
    (website.folder / "0.arrow" if where == "server" else locate(url)[0]).write_bytes(damaged)
    data = filmstrip.Dataset(url)
    assert data[39]
    with pytest.raises(filmstrip.ArchiveError, match=r"image 40 .*checksum"):
        data[40]
    website.put("0.arrow", intact)
    assert locate(url)[0].read_bytes() == intact


def test_a_copy_that_does_not_open_is_fetched_again_at_once(website, shards):
    (copy,) = locate(url := f"{website.url}/0.arrow")
    copy.write_bytes(copy.read_bytes()[:-100] + bytes(100))
    assert locate(url)[0].read_bytes() == shards.paths[0].read_bytes()


def test_a_file_that_is_no_archive_is_never_stale(website):
    for last in (b"cat", b"dog"):
        website.put("classes.txt", b"a name\n" * 1000 + last)
        assert locate(f"{website.url}/classes.txt")[0].read_bytes().endswith(last)


def test_a_url_that_is_signed_anew_is_not_copied_again(s3, shards):
    signer = fsspec.filesystem("s3")
    first, second = (signer.url(f"{s3.url}/0.arrow", expires) for expires in (600, 6000))
    assert first != second
    (copy,) = locate(first)
    assert copy.read_bytes() == shards.paths[0].read_bytes()
    assert locate(second) == [copy]


def test_a_query_may_choose_the_file(website):
    assert locate(f"{website.url}/0.arrow?split=a&sig=1") != locate(
        f"{website.url}/0.arrow?split=b&sig=1"
    )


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
