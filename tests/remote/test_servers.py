"""URLs as users write them, and servers as they behave."""

import itertools
import pickle
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import pytest

import filmstrip
from filmstrip._archive import Archive
from filmstrip._archive.locate import Url, locate
from filmstrip._archive.remote import retries
from filmstrip._archive.remote.streaming import fetch_rows, open_streamed
from support.servers import KEY, Hub, Website


def copied(url, options=None):
    return [Archive(path) for path in locate(url, options)]


def streamed(url, options=None):
    return open_streamed(url, 20_000_000, options)


both_ways = pytest.mark.parametrize("open_all", [copied, streamed])


def names(archives):
    return [archive.column("caption")[0].as_py() for archive in archives]


@pytest.mark.parametrize(
    ("url", "printed"),
    [
        ("https://me:hush@host:8000/a@b.arrow", "https://host:8000/a@b.arrow"),
        ("ftp://me:hu/s?h@x@host/a.arrow", "ftp://host/a.arrow"),
        ("https://host/a.arrow?hush", "https://host/a.arrow"),
        ("https://host/a.arrow?name=UTF-8''a b.arrow&Signature=hush", "https://host/a.arrow"),
        ("zip://a.arrow::https://hush@host/b.zip?sig=hush", "zip://a.arrow::https://host/b.zip"),
        ("az://box/a.arrow?sv=1&sig=hush", "az://box/a.arrow"),
        ("s3://bucket/part-?/split=a/*.arrow", "s3://bucket/part-?/split=a/*.arrow"),
        ("hf://datasets/me/set@main/a.arrow", "hf://datasets/me/set@main/a.arrow"),
    ],
)
def test_a_url_prints_without_its_secrets(url, printed):
    url = Url(url, {"token": "hush"})
    assert (f"{url}", f"{[url]}") == (printed, f"{[printed]}")


@both_ways
@pytest.mark.parametrize("fault", [403, 404, 500, "hang up", (302, {"Location": "/a?sig=hush"})])
def test_no_error_has_a_secret(website, open_all, fault):
    website.faults = itertools.repeat(fault)
    url = website.url.replace("//", "//me:hush@") + "/0.arrow?name=UTF-8''a&Signature=hush"
    with pytest.raises(filmstrip.ArchiveError, match=r"0\.arrow") as caught:
        open_all(url)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


@both_ways
def test_a_url_is_sent_as_it_was_signed_also_after_a_redirect(website, shards, open_all):
    signed = "/r%26d%20%281%29.arrow?key=a%2Fb%7E&Signature=0%3D"
    website.put("r&d (1).arrow", shards.paths[1].read_bytes())
    assert names(open_all(website.url + signed)) == ["é 300"]
    assert {path for _, path in website.requests} == {signed}
    website.faults = itertools.cycle([(302, {"Location": signed}), None])
    assert len(open_all(f"{website.url}/link")) == 1
    assert {path for _, path in website.requests} == {signed, "/link"}
    website.faults = iter(())
    assert len(open_all(f"{website.url}/r&d (1).arrow")) == 1


def test_http_proxy_is_honoured(server, tmp_path, monkeypatch):
    with Website(tmp_path) as closed:
        pass
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("AWS_ENDPOINT_URL", closed.url)
    url = (server.url if server.url.startswith("s3") else closed.url) + "/1.arrow"
    assert names(streamed(url)) == names(copied(url)) == ["é 300"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, as_date, monkeypatch):
    waits = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=waits.append, time=time.time))
    when = formatdate(time.time() + 25, usegmt=True) if as_date else 25
    server.faults = iter([(429, {"Retry-After": when})])
    assert streamed(f"{server.url}/0.arrow")
    assert 10 < max(waits) < 26
    server.faults = iter([(503, {"Retry-After": 86400})])
    with pytest.raises(filmstrip.ArchiveError, match="cannot reach"):
        streamed(f"{server.url}/0.arrow")


def test_a_whole_reply_to_a_ranged_request_is_retried(website):
    website.faults = itertools.cycle(["whole", None])
    assert names(streamed(f"{website.url}/1.arrow")) == ["é 300"]


@both_ways
def test_storage_options_are_passed_on_also_in_a_pickle(website, open_all):
    website.token, url = "t", f"{website.url}/*.arrow"
    with pytest.raises(filmstrip.ArchiveError, match="401"):
        open_all(url)
    archives = pickle.loads(pickle.dumps(open_all(url, {"headers": {"Authorization": "Bearer t"}})))
    assert names(archives) == ["é 0", "é 300", "é 600", "é 900"]
    with pytest.raises(filmstrip.ArgumentError, match=r"must be a dict .* not a str$"):
        open_all(url, "token=hush")


def test_s3_without_keys_names_anon_and_takes_keys_from_options_or_a_profile(
    s3, tmp_path, monkeypatch
):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    url = f"{s3.url}/0.arrow"
    with pytest.raises(filmstrip.ArchiveError, match=r"storage_options=\{'anon': True\}"):
        streamed(url)
    assert streamed(url, {"key": KEY, "secret": KEY})
    keys = f"[work]\naws_access_key_id = {KEY}\naws_secret_access_key = {KEY}\n"
    (tmp_path / "no-credentials").write_text(keys)
    assert streamed(url, {"profile": "work"})


@both_ways
def test_braces_expand(server, shards, open_all):
    assert names(open_all(server.url + "/{3,{0..1}}.arrow")) == ["é 900", "é 0", "é 300"]
    with pytest.raises(filmstrip.ArchiveNotFoundError, match=r"/4\.arrow"):
        open_all(server.url + "/{2..4}.arrow")
    server.put("{a,b}.arrow", shards.paths[2].read_bytes())
    assert names(open_all(server.url + "/{a,b}.arrow")) == ["é 600"]


@both_ways
def test_braces_expand_in_a_path(shards, open_all):
    folder = str(shards.paths[0].parent)
    assert names(open_all(folder + "/{2,[01]}.arrow")) == ["é 600", "é 0", "é 300"]
    with pytest.raises(filmstrip.ArchiveNotFoundError, match="absent"):
        open_all(folder + "/{0,absent*}.arrow")
    with pytest.raises(filmstrip.ArgumentError, match="more than 1,000,000"):
        open_all(folder + "/{0..99999999999}.arrow")


def test_the_hub_is_listed_once_and_its_files_are_never_stale(website, relabelled, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with Hub(website.folder) as hub:
        options, url = {"endpoint": hub.url, "token": False}, "hf://datasets/me/set/"
        archives = streamed([f"{url}{number}.arrow" for number in range(4)], options)
        archives[0].stream.block_rows = 32
        assert all(fetch_rows([(each, row) for each in archives for row in (0, 99, 299)], "tiles"))
        assert sum("/api/" in path for _, path in hub.requests) <= 2
        assert hub.sent < 2 * len(relabelled)
        labels = [way(url + "0.arrow", options)[0].array("label") for way in (copied, streamed)]
        website.put("0.arrow", relabelled)
        for way, old in zip((copied, streamed), labels, strict=True):
            assert way(url + "0.arrow", options)[0].array("label").tolist() == old[::-1].tolist()
