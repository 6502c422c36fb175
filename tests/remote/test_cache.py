"""The disk cache, under several processes that may be killed at any time."""

import errno
import hashlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import filmstrip
from filmstrip._archive.remote import cache as module
from filmstrip._archive.remote.cache import Cache, digest, locked

BUDGET = 1_000_000


def cache_of(dataset="a", budget=BUDGET):
    return Cache(digest(dataset), budget)


def is_made(cache, key, size=300_000):
    """Gets an entry, and gives whether it had to be made."""
    made = []
    data = cache.get(cache.path(key), lambda: made.append(1) or bytes(size), lambda _: True)
    assert len(data) == size
    return bool(made)


def fill(cache, keys=range(8)):
    return [is_made(cache, key, 100_000) for key in keys]


def used(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def churn(rounds):
    cache = cache_of()
    for number in random.choices(range(200), k=rounds):
        content = hashlib.shake_128(b"%d" % number).digest(1000 * (1 + number % 90))
        assert cache.get(cache.path(number), lambda c=content: c, lambda _: True) == content


def test_the_entries_used_longest_ago_go_first():
    cache = cache_of()
    assert "".join(key for key in "abcadabc" if is_made(cache, key)) == "abcdbc"


def test_an_entry_larger_than_the_budget_is_served_and_evicts_nothing():
    cache = cache_of()
    assert [is_made(cache, "small"), is_made(cache, "large", BUDGET)] == [True, True]
    assert [is_made(cache, "small"), is_made(cache, "large", BUDGET)] == [False, True]


def test_datasets_with_one_budget_share_it(cache):
    for dataset in "abc":
        fill(cache_of(dataset))
        assert used(cache) <= BUDGET


def test_a_small_budget_leaves_a_larger_ones_entries_while_they_fit(cache):
    train, val = cache_of("train", 2 * BUDGET), cache_of("val", BUDGET // 4)
    fill(train)
    fill(val)
    assert used(val.folder) <= BUDGET // 4
    assert not any(fill(train))
    fill(train, range(30))
    fill(cache_of("test", BUDGET))
    assert used(cache) <= 2 * BUDGET


def test_a_lower_budget_shrinks_the_same_datasets_entries(cache):
    fill(cache_of())
    assert fill(cache_of(budget=BUDGET // 4), [7]) == [False]
    assert used(cache) <= BUDGET // 4


def test_a_full_disk_is_mended_by_a_lower_budget(cache, monkeypatch):
    def truncate(descriptor, size):
        if used(cache) + size > BUDGET:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        original(descriptor, size)

    original = os.ftruncate
    monkeypatch.setattr(os, "ftruncate", truncate)
    with pytest.raises(filmstrip.ArchiveError, match=r"No space .* Lower stream="):
        fill(cache_of("a", 9 * BUDGET), range(20))
    assert all(fill(cache_of("b", BUDGET // 2)))


@pytest.mark.parametrize("ledger", [None, b"[1, {", b"\xff\x00"])
def test_only_its_own_files_are_deleted_even_without_a_ledger(cache, ledger):
    fill(first := cache_of())
    folders = cache / "stream", first.folder.parent, first.folder
    mine = [folder / name for folder in folders for name in ("a.arrow", digest(0), "b.entry")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (path := first.folder.with_name("ledger")).unlink()
    if ledger:
        path.write_bytes(ledger)
    fill(cache_of("b"), range(12))
    assert used(cache) <= BUDGET
    assert all(map(Path.exists, mine))


@pytest.mark.parametrize("stream", [None, "1MB"])
def test_all_of_it_is_private(website, cache, stream):
    before = os.umask(0)
    try:
        assert filmstrip.Dataset(f"{website.url}/0.arrow", stream=stream)[0]
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in (cache, *cache.rglob("*"))} == {0o600, 0o700}


def test_those_who_want_one_entry_at_once_make_it_once():
    def get(_):
        cache = cache_of()
        return cache.get(cache.path(0), lambda: (made.append(1), time.sleep(0.1), b"a")[2], bool)

    made = []
    with ThreadPoolExecutor(8) as pool:
        assert [bytes(each) for each in pool.map(get, range(8))] == [b"a"] * 8
    assert made == [1]


def test_a_long_wait_for_a_lock_is_told_and_goes_on(cache, monkeypatch):
    def hold():
        with locked(cache / "lock"):
            held.set()
            time.sleep(0.3)
            done.set()

    monkeypatch.setattr(module, "_QUIET_WAIT", 0.01)
    held, done = threading.Event(), threading.Event()
    threading.Thread(target=hold).start()
    held.wait()
    with pytest.warns(filmstrip.FilmstripWarning, match="another process"), locked(cache / "lock"):
        assert done.is_set()


@pytest.mark.forks
def test_killed_processes_leave_it_usable_and_within_its_budget(cache):
    command = [sys.executable, __file__]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        churn(50)
        os.kill(rank.pid, signal.SIGKILL)
        assert rank.wait() == -signal.SIGKILL
    churn(300)
    assert BUDGET / 2 < used(cache) <= BUDGET


if __name__ == "__main__":
    print(flush=True)
    churn(10**6)
