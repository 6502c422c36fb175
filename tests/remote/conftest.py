import shutil
import uuid
from types import SimpleNamespace

import numpy as np
import pytest

import filmstrip
from filmstrip._archive.remote import retries
from support.archives import build
from support.servers import Proxy, Website, s3_client, s3_environment, s3_server


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """It also shortens the waits between retries, but not their number."""
    monkeypatch.setenv("FILMSTRIP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retries, "DELAYS", tuple(each / 100 for each in retries.DELAYS))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """Four archives of 300 images of about 5 kB, sorted by class."""
    folder, rng = tmp_path_factory.mktemp("shards"), np.random.default_rng(0)
    samples = [{"image": rng.integers(0, 256, (64, 64, 3), np.uint8)} for _ in range(30)]
    part = build(samples, folder / "part", qp=12)
    filmstrip.merge([part] * 10, folder / "whole", progress=False)
    for number in range(4):
        rows = np.arange(300) + 300 * number
        columns = {"label": rows // 60, "weight": rows / 2, "caption": [f"é {r}" for r in rows]}
        options = {"classes_from": list(map(str, range(20))), "progress": False}
        filmstrip.edit(folder / "whole", folder / f"{number}.arrow", columns=columns, **options)
    paths = sorted(folder.glob("*.arrow"))
    return SimpleNamespace(paths=paths, size=sum(path.stat().st_size for path in paths))


@pytest.fixture(scope="session")
def relabelled(shards):
    """The bytes of the first shard with its labels reversed. They are as many as before."""
    path, labels = shards.paths[0].with_name("relabelled"), np.arange(300)[::-1] // 60
    filmstrip.edit(shards.paths[0], path, columns={"label": labels}, progress=False)
    assert path.stat().st_size == shards.paths[0].stat().st_size
    return path.read_bytes()


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    pytest.importorskip("s3fs")
    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def s3(s3_port, shards, tmp_path, monkeypatch):
    """The network in front of a bucket that holds the shards. `put` goes around it."""
    client, bucket = s3_client(s3_port), uuid.uuid4().hex
    client.mkdir(bucket)
    with Proxy(s3_port) as network:
        for name, value in s3_environment(network.server_port, tmp_path).items():
            monkeypatch.setenv(name, value)
        type(client).clear_instance_cache()
        network.url, network.client = f"s3://{bucket}", client
        network.put = lambda name, data: client.pipe(f"{bucket}/{name}", data)
        network.remove = lambda name: client.rm_file(f"{bucket}/{name}")
        client.pipe({f"{bucket}/{path.name}": path.read_bytes() for path in shards.paths})
        yield network
    type(client).clear_instance_cache()


@pytest.fixture
def website(shards, tmp_path):
    pytest.importorskip("aiohttp")
    folder = tmp_path / "website"
    folder.mkdir()
    for path in shards.paths:
        shutil.copy(path, folder)
    with Website(folder) as network:
        network.put = lambda name, data: (folder / name).write_bytes(data)
        network.remove = lambda name: (folder / name).unlink()
        yield network


@pytest.fixture(params=["s3", "website"])
def server(request):
    return request.getfixturevalue(request.param)
