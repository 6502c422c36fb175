"""The disk cache, under several processes that may be killed at any time."""

import hashlib
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from filmstrip._archive.remote.cache import Cache

BUDGET = 1_000_000


def content(number):
    return hashlib.shake_128(b"%d" % number).digest(1000 * (1 + number % 90))


def churn(rounds):
    cache = Cache(BUDGET)
    for number in random.choices(range(200), k=rounds):
        assert cache.get(str(number), lambda n=number: content(n)) == content(number)


def test_the_entries_used_longest_ago_go_first():
    cache, made = Cache(BUDGET), []
    for name in "abcadabc":
        cache.get(name, lambda name=name: made.append(name) or bytes(300_000))
    assert "".join(made) == "abcdbc"


def test_an_entry_larger_than_the_budget_is_served_and_evicts_nothing():
    cache = Cache(BUDGET)
    cache.get("small", lambda: b"kept")
    assert len(cache.get("large", lambda: bytes(BUDGET))) == BUDGET
    assert cache.get("small", lambda: b"again") == b"kept"
    assert not (cache.folder / "large").exists()


def test_a_ledger_that_counts_too_much_is_made_again():
    cache = Cache(BUDGET)
    cache.get("a", lambda: b"first")
    with closing(sqlite3.connect(cache.folder / "ledger")) as ledger, ledger:
        ledger.execute("UPDATE total SET size = ?", [2 * BUDGET])
    assert cache.get("b", lambda: b"second") == cache.get("b", lambda: b"again") == b"second"


def test_those_who_want_one_entry_at_once_make_it_once():
    made = []

    def get(_):
        return Cache(BUDGET).get("a", lambda: (made.append(1), time.sleep(0.1), b"bytes")[2])

    with ThreadPoolExecutor(8) as pool:
        assert [bytes(each) for each in pool.map(get, range(8))] == [b"bytes"] * 8
    assert made == [1]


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
    assert BUDGET / 2 < sum(path.stat().st_size for path in (cache / "stream").iterdir()) <= BUDGET


if __name__ == "__main__":
    print(flush=True)
    churn(10**6)
