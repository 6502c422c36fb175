"""Paths, lists, globs and URLs of archives."""

import logging
import subprocess
import sys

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


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A bucket on a server of our own, on the loopback address."""
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "no-config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "no-credentials",
        "FILMSTRIP_CACHE": tmp_path / "cache",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    s3fs.S3FileSystem.clear_instance_cache()
    system = s3fs.S3FileSystem()
    assert system.s3.meta.endpoint_url == settings["AWS_ENDPOINT_URL"]
    system.mkdir("sets")
    yield system
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_ranks_share_one_copy_of_a_url(bucket, many, caplog):
    data = many[1].bytes
    bucket.pipe("sets/train.arrow", data)
    code = "from filmstrip._archive.locate import locate; print(*locate('s3://sets/train.arrow'))"
    with caplog.at_level(logging.INFO, "werkzeug"):
        command = [sys.executable, "-c", code]
        ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        printed = {rank.communicate(timeout=120)[0].strip() for rank in ranks}
        (copy,) = locate("s3://sets/*.arrow")
    assert printed == {str(copy)}
    assert copy.read_bytes() == data
    assert caplog.text.count("GET /sets/train.arrow") == 1

    bucket.pipe("sets/train.arrow", data[::-1])
    assert locate("s3://sets/train.arrow")[0].read_bytes() == data[::-1]
    with pytest.raises(filmstrip.ArchiveNotFoundError, match=r"s3://sets/absent\.arrow"):
        locate("s3://sets/absent.arrow")
