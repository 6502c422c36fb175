"""Streamed archives give the batches of local ones, for about their size in requests."""

import errno
import itertools
import json
import os
import pickle
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from fsspec.implementations.local import LocalFileSystem
from torch.utils.data import ConcatDataset, RandomSampler

import filmstrip
from filmstrip import Dataset, Sampler
from filmstrip import transforms as T
from filmstrip._archive import Archive, writer
from filmstrip._archive.remote.cache import cache_folder, locked
from filmstrip._cli.reading import info
from filmstrip._loader.streaming.read_ahead import ReadAhead
from released import NEWEST, SECOND
from released.runs import one_pass
from support.archives import build, scene
from support.libraries import needs
from support.rich import FURTHER, OBJECTS, rich_sample, write_coco
from support.routes import assert_equal, every_route, loader_on, slow_routes_may_warn
from support.training import crops, indexed, indices_in, loader_of, run, summary, torchrun


def used(cache):
    """Under the cache's own lock, so that nothing is evicted meanwhile."""
    with locked(cache_folder() / "streams/lock"):
        while True:
            with suppress(FileNotFoundError):  # a finished entry was renamed, so count again
                return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())


def windowed(data, **options):
    return loader_of(data, 24, sampler=Sampler(data, window=300), **options)


def test_an_epoch_fetches_the_set_once_within_the_budget(server, shards, cache):
    budget, data = (
        shards.size * 3 // 4,
        indexed(f"{server.url}/*.arrow", stream=shards.size * 3 // 4),
    )
    assert server.sent < shards.size / 100
    batches = []
    for batch in windowed(data):
        batches.append(summary(batch))
        assert used(cache) <= budget
    assert batches == run(windowed(indexed(shards.paths)))
    assert server.sent < 1.05 * shards.size
    assert len(server.requests) < len(data) / 6


def test_the_first_batch_fetches_only_its_own_rows(website, shards, monkeypatch):
    monkeypatch.setattr(ReadAhead, "_advance", lambda *_: None)
    data, local = indexed(f"{website.url}/*.arrow", stream="1GB"), indexed(shards.paths)
    ours, expected = (next(iter(loader_of(d, sampler=[70, 68, 69, 70]))) for d in (data, local))
    assert_equal(ours, expected)
    assert website.sent < 15 * shards.size / len(data)
    assert data.with_transform(None)[64] == local.with_transform(None)[64]
    assert data.with_transform(None)[95] == local.with_transform(None)[95]


def test_shuffle_is_windowed_to_fit_a_small_budget(website, shards):
    loader = loader_of(indexed(f"{website.url}/*.arrow", stream=shards.size // 3), 24, shuffle=True)
    order = indices_in(run(loader))
    assert order != sorted(order) == list(range(1200))
    assert website.sent < 1.1 * shards.size


def test_a_budget_that_holds_the_set_fetches_nothing_again(server, shards):
    urls = [f"{server.url}/{path.name}" for path in shards.paths]
    first = run(loader_of(indexed(urls, stream="20MB"), 24, shuffle=True))
    data, server.sent = indexed(urls, stream="20MB"), 0
    assert run(loader_of(data, 24, shuffle=True), 2)[:50] == first
    assert server.sent == 0


def test_resuming_fetches_only_what_is_left(website, shards):
    local = windowed(indexed(shards.paths))
    batches = iter(local)
    list(itertools.islice(batches, 40))
    resumed = windowed(indexed(f"{website.url}/*.arrow", stream="20MB"))
    resumed.load_state_dict(json.loads(json.dumps(local.state_dict())))
    assert run(resumed) == list(map(summary, batches))
    assert website.sent < 0.35 * shards.size


@pytest.mark.parametrize(("before", "after"), [("3MB", "20MB"), ("3MB", None), (None, "20MB")])
def test_an_epoch_ends_in_its_own_order_under_another_budget(shards, before, after):
    first, second = (
        loader_of(indexed(shards.paths, stream=s), 50, shuffle=True) for s in (before, after)
    )
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert run(second) == list(map(summary, batches))


@pytest.mark.forks
def test_two_ranks_on_a_slow_and_faulty_network(s3, shards, tmp_path):
    s3.delay, s3.faults = 0.01, iter([None] * 20 + [None, 503, None, "hang up", None, 500] * 4)
    torchrun(Path(__file__).with_name("ranks.py"), f"{s3.url}/*.arrow", tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert sorted(indices_in(ranks[0] + ranks[1])) == list(range(1200))
    local = indexed(shards.paths)
    for rank, batches in enumerate(ranks):
        sampler = Sampler(local, window=300, num_replicas=2, rank=rank)
        assert batches == json.loads(json.dumps(run(loader_of(local, 12, sampler=sampler))))
    assert s3.sent < 1.1 * shards.size  # although each rank has a cache of its own

    same, own = (
        [json.loads((tmp_path / f"{name}-{rank}.json").read_text()) for rank in range(2)]
        for name in ("same", "own")
    )
    assert sorted(same[0] + same[1]) == list(range(1200))
    (error,) = (each for each in own if isinstance(each, str))
    assert "another rank has one of" in error


@every_route
@slow_routes_may_warn
def test_every_route(route, archive, website, monkeypatch):
    expected = list(loader_on(route, archive))
    website.put("a.arrow", archive.read_bytes())
    plain = Dataset.__init__
    monkeypatch.setattr(Dataset, "__init__", lambda *a, **k: plain(*a, **k, stream="1MB"))
    assert_equal(list(loader_on(route, f"{website.url}/a.arrow")), expected)


@pytest.mark.parametrize("kind", ["further", "coco"])
def test_every_kind_of_column_across_record_batches(kind, website, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BATCH_ROWS", 3)
    if kind == "coco":
        images, coco = write_coco(tmp_path)[:2]
        path = build(images, website.folder / "a.arrow", coco=coco)
        columns = (*OBJECTS, "area", "iscrowd", "image_id")
    else:
        path = build(list(map(rich_sample, range(8))), website.folder / "a.arrow", **FURTHER)
        columns = ("label", "homography", *FURTHER["image_columns"], *FURTHER["mask_columns"])
    assert len(Archive(path).layouts()) > 1
    local, streamed = (
        list(loader_of(Dataset(where, crops(), columns=columns, stream=stream)))
        for where, stream in ((path, None), (f"{website.url}/a.arrow", "1MB"))
    )
    assert_equal(streamed, local)


@pytest.mark.forks
@slow_routes_may_warn
def test_storage_options_reach_a_spawned_worker_and_the_loaders_path(website, shards):
    website.token, options = "t", {"storage_options": {"headers": {"Authorization": "Bearer t"}}}
    data = Dataset(url := f"{website.url}/0.arrow?sig=1", np.array, stream="9MB", **options)
    loader = loader_of(data, 300, num_workers=1, multiprocessing_context="spawn", path=url)
    assert_equal(list(loader), list(loader_of(Dataset(shards.paths[0], np.array), 300)))
    assert next(iter(loader_of(Dataset(url, crops(), **options), path=url)))


def test_large_images_with_levels_stream_beside_lossless_ones(website):
    noise = np.random.default_rng(0).integers(0, 256, (1100, 1300, 3), np.uint8)
    parts = (
        build([(noise, 0)], website.folder / "large"),
        build([(noise[:90, :70], 0)], website.folder / "small", lossless=True),
    )
    filmstrip.merge(parts * 6, path := website.folder / "mixed.arrow", progress=False)
    assert set(Archive(path).array("tiles.levels")) == {1, 3}
    local, streamed = (
        list(loader_of(Dataset(where, crops(), stream=stream), 4, shuffle=False))
        for where, stream in ((path, None), (f"{website.url}/mixed.arrow", "1GB"))
    )
    assert_equal(streamed, local)
    assert website.sent < 1.15 * path.stat().st_size


def test_a_column_with_a_gap_in_one_archive_is_a_list_in_every_batch(website):
    for number, last in enumerate((2.5, None)):
        samples = [{"image": scene(8, 8), "weight": weight} for weight in (0.5, last)]
        build(samples, website.folder / f"w{number}.arrow")
    data = Dataset(f"{website.url}/w{{0,1}}.arrow", columns=["weight"], stream="1MB")
    batches = filmstrip.DataLoader(data, batch_size=2, device="cpu")
    assert [weights for _, weights in batches] == [[0.5, 2.5], [0.5, None]]


def test_info_fetches_no_image(s3, shards, capsys):
    info([f"{s3.url}/0.arrow", str(shards.paths[0])], as_json=True)
    remote, local = map(json.loads, capsys.readouterr().out.splitlines())
    assert remote == local | {"path": f"{s3.url}/0.arrow"}
    assert s3.sent < local["bytes"] / 5


def test_info_leaves_a_streamed_datasets_cache_alone(s3, shards):
    data = Dataset(url := f"{s3.url}/0.arrow", crops(), stream="1GB")
    list(loader_of(data))
    entries = set(cache_folder().rglob("*.entry"))
    info([url])
    assert entries
    assert entries <= set(cache_folder().rglob("*.entry"))


def test_a_dataset_does_all_that_a_local_one_does(s3, shards):
    options = {"transform": T.PILToTensor(), "columns": ("label", "weight", "caption")}
    local, data = (
        Dataset(shards.paths, **options),
        Dataset(f"{s3.url}/*.arrow", stream="9MB", **options),
    )
    assert (data.targets, data.classes) == (local.targets, local.classes)
    assert data.samples[-1] == (local.samples[-1][0].replace(local.root, f"{s3.url}/0.arrow"), 19)
    for copy in (data, pickle.loads(pickle.dumps(data)), data.subset(range(1200))):
        assert torch.equal(copy[700][0], local[700][0])
        assert copy[700][1:] == (11, 350, "é 700")
    mixed = ConcatDataset([Dataset(shards.paths[:2], **options), data.subset(range(600, 1200))])
    ours, expected = (next(iter(loader_of(d, sampler=[1, 900, 302, 601]))) for d in (mixed, local))
    assert_equal(ours[:3], expected[:3])
    assert list(ours[3]) == ["é 1", "é 900", "é 302", "é 601"]
    s3.sent = 0
    loader_of(data, path=loader_of(data).path)  # as Lightning rebuilds it
    assert s3.sent == 0


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (RandomSampler, "shuffles the whole dataset"),
        (lambda data: Sampler(data, window=1200), "a window of 1,200 images"),
        (lambda data: np.random.default_rng(0).permutation(1200).tolist(), "comes back to blocks"),
    ],
)
def test_a_sampler_that_would_thrash_is_warned_of(shards, make, cause):
    data = indexed(shards.paths, stream=shards.size // 3)
    with pytest.warns(filmstrip.FilmstripWarning, match=f"{cause}.*thrash"):
        run(loader_of(data, 24, sampler=make(data)))
    data = indexed(shards.paths, stream=shards.size * 2)
    assert len(run(loader_of(data, 240, sampler=make(data)))) == 5


def test_a_wrapper_with_a_list_of_datasets_is_shuffled_in_windows(shards):
    class Joined(ConcatDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)

    data = Joined([indexed(path, stream="3MB") for path in shards.paths])
    assert list(Sampler(data)) == list(Sampler(indexed(shards.paths, stream="3MB")))


def test_faults_that_pass_are_retried(server, shards):
    server.faults = iter([503, "hang up", None, None, 500, 429, None, "cut", None, None] * 5)
    data = indexed(f"{server.url}/0.arrow", stream="20MB")
    assert run(windowed(data)) == run(windowed(indexed(shards.paths[0])))
    assert len(server.requests) > 50


def test_a_silent_server_times_out_and_is_asked_again(website, shards, monkeypatch):
    monkeypatch.setattr("filmstrip._archive.remote.web._SILENT_SECONDS", 0.3)
    monkeypatch.setitem(fsspec.config.conf, "http", {"skip_instance_cache": True})
    data = Dataset(f"{website.url}/0.arrow", stream="20MB")
    website.faults = iter([never := threading.Event()])
    assert data[5] == Dataset(shards.paths[0])[5]
    never.set()


@pytest.mark.parametrize("fault", [503, "cut"])
def test_faults_that_last_are_raised_and_never_skipped(server, shards, fault):
    loader = windowed(indexed(f"{server.url}/0.arrow", stream="20MB"), on_error="skip")
    server.faults = itertools.repeat(fault)
    with pytest.raises(filmstrip.ArchiveError, match=r"cannot reach .*0\.arrow"):
        next(iter(loader))
    server.faults = iter(())
    loader.set_epoch(0)
    assert run(loader) == run(windowed(indexed(shards.paths[0])))


def test_the_loaders_timeout_covers_the_network(website):
    batches = iter(windowed(indexed(f"{website.url}/0.arrow", stream="20MB"), timeout=0.5))
    website.faults = itertools.repeat(back := threading.Event())
    with pytest.raises(TimeoutError):
        next(batches)
    back.set()
    summaries = []
    while len(summaries) < 13:
        with suppress(TimeoutError):
            summaries.append(summary(next(batches)))
    assert sorted(indices_in(summaries)) == list(range(300))


def test_the_timeout_covers_what_was_not_read_ahead(website, monkeypatch):
    monkeypatch.setattr("filmstrip._loader.streaming.read_ahead._fetch", lambda *_: False)
    batches = iter(windowed(indexed(f"{website.url}/0.arrow", stream="20MB"), timeout=0.5))
    website.faults = itertools.repeat(back := threading.Event())
    with pytest.raises(TimeoutError):
        next(batches)
    back.set()


def test_a_network_disk_that_recovers_is_read_again(shards, monkeypatch):
    def flaky(*arguments, **options):
        if number := next(numbers, None):
            raise OSError(number, os.strerror(number))
        return read(*arguments, **options)

    read, numbers = LocalFileSystem.cat_file, iter([errno.EIO, errno.ESTALE])
    monkeypatch.setattr(LocalFileSystem, "cat_file", flaky)
    assert Dataset(shards.paths[0], stream="20MB")[5] == Dataset(shards.paths[0])[5]
    assert next(numbers, None) is None


@pytest.mark.parametrize("change", ["same size", "shorter", "deleted"])
def test_an_object_that_changes_is_an_error(server, shards, change):
    data = indexed(f"{server.url}/0.arrow", stream="20MB")
    assert data[0]
    old = shards.paths[0].read_bytes()
    if change == "deleted":
        server.remove("0.arrow")
    else:
        server.put("0.arrow", old[::-1] if change == "same size" else old[:1000])
    with pytest.raises(filmstrip.ArchiveError, match=r"(changed|deleted) after it was opened"):
        run(windowed(data, on_error="skip"))


def test_checksums_hold(website, shards):
    content, archive = bytearray(shards.paths[0].read_bytes()), Archive(shards.paths[0])
    content[archive.extent("tiles", 40)[0] + 30] ^= 1
    content[archive.data_spans("caption")[0][9]] ^= 1
    website.put("0.arrow", content)
    data = Dataset(f"{website.url}/0.arrow", crops(), stream="20MB")
    with pytest.raises(filmstrip.ArchiveError, match=r"image 40 .*fails its checksum"):
        list(loader_of(data, 24))
    with pytest.raises(filmstrip.ArchiveError, match="is damaged"):
        Dataset(f"{website.url}/0.arrow", columns=["caption"], stream="20MB")[0]


@pytest.mark.parametrize("request_number", range(1, 6))
def test_whatever_is_damaged_on_the_way_is_fetched_again(website, shards, request_number):
    """The requests are for the size, the footer, the layouts, two tables and a block."""
    website.faults = iter([None] * request_number + ["flip"])
    assert Dataset(f"{website.url}/0.arrow", stream="20MB")[40] == Dataset(shards.paths[0])[40]
    assert not list(website.faults)


def test_the_servers_damage_is_not_kept_once_it_is_mended(website, shards):
    content = bytearray(shards.paths[0].read_bytes())
    content[Archive(shards.paths[0]).extent("tiles", 40)[0] + 30] ^= 1
    website.put("0.arrow", content)
    data = Dataset(url := f"{website.url}/0.arrow", stream="20MB")
    for _ in range(3):
        website.sent = 0
        with pytest.raises(filmstrip.ArchiveError, match=r"image 40 .*fails its checksum"):
            data[40]
    assert website.sent == 0
    website.put("0.arrow", shards.paths[0].read_bytes())
    assert Dataset(url, stream="20MB")[40] == Dataset(shards.paths[0])[40]


def test_a_relabelled_archive_gives_its_new_labels(server, relabelled):
    url = f"{server.url}/0.arrow"
    labels, opened = Dataset(url, stream="20MB").targets, Dataset(url, stream="1GB")
    server.put("0.arrow", relabelled)
    assert Dataset(url, stream="20MB").targets == labels[::-1]
    assert opened.targets == labels


@needs("numpy", "1.26.1")
@pytest.mark.parametrize("release", [SECOND, NEWEST], ids=lambda path: path.name)
def test_a_released_pickle_opens_a_copy_that_has_another_date(release, tmp_path, monkeypatch):
    shutil.copy(SECOND / "format-2.arrow", tmp_path)
    monkeypatch.chdir(tmp_path)
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("the pickle names its archive through /proc")
    data = pickle.loads((release / "streamed.pickle").read_bytes())
    assert one_pass(data) == json.loads((release / "datasets.json").read_text())["streamed"]


def test_evicted_columns_do_not_stay_mapped(shards, tmp_path, cache):
    paths = [tmp_path / f"{number}.arrow" for number in range(12)]
    for path in paths:
        captions = {"caption": [path.name * 10_000] * 2}
        filmstrip.edit(shards.paths[0], path.with_suffix(""), keep=[0, 1], progress=False)
        filmstrip.edit(path.with_suffix(""), path, columns=captions, progress=False)
    data = Dataset(paths, columns=["caption"], stream="500kB")
    for index in range(24):
        assert data[index][1] == paths[index // 2].name * 10_000
        if os.path.exists("/proc/self/maps"):
            maps = Path("/proc/self/maps").read_text().splitlines()
            assert not [line for line in maps if str(cache) in line and "(deleted)" in line]


def test_a_cache_that_is_damaged_or_deleted_is_filled_again(shards, cache):
    expected = run(windowed(indexed(shards.paths[0], stream="20MB")))
    for number, path in enumerate(sorted(filter(Path.is_file, cache.rglob("*")))):
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content[::-1] if number % 2 else content[: len(content) // 2])
    loader = windowed(indexed(shards.paths[0], stream="20MB"))
    assert run(loader) == expected
    shutil.rmtree(cache)
    loader.set_epoch(0)
    assert run(loader) == expected


def test_what_cannot_be_streamed_is_refused(website, cache, monkeypatch):
    for stream in (0, "1kB", True, "plenty"):
        with pytest.raises(filmstrip.ArgumentError, match="stream"):
            Dataset(f"{website.url}/0.arrow", stream=stream)
    website.put("notes.arrow", b"these are not images")
    with pytest.raises(filmstrip.ArchiveError, match="not a filmstrip archive"):
        Dataset(f"{website.url}/notes.arrow", stream="1MB")
    website.plain = True
    with pytest.raises(filmstrip.ArchiveError, match="sends only whole files"):
        Dataset(f"{website.url}/0.arrow", stream="1MB")
    monkeypatch.setenv("FILMSTRIP_CACHE", str(website.folder / "0.arrow"))
    with pytest.raises(filmstrip.ArchiveError, match="cannot use the cache"):
        Dataset(website.folder / "0.arrow", stream="1MB")[0]
