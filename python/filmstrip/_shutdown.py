"""Ends the daemon threads that use filmstrip before the interpreter shuts down.

Note [Exit]: once shutdown has begun, Python ends a daemon thread that asks for the GIL by unwinding
its stack. Inside any torch call that has released the GIL, even the one that frees a tensor, that
aborts the process. So an exit handler ends such threads first. Ours are told to stop. A user's gets
SystemExit, which ends a thread silently, as it next enters or leaves filmstrip.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

# A thread that is stuck in the user's code, or that never comes back to us, must not hang the exit.
_BUSY_SECONDS = 10.0
_AWAY_SECONDS = 0.5

exiting = False
_calls: WeakKeyDictionary[threading.Thread, int] = WeakKeyDictionary()  # that each thread is in
_stops: WeakKeyDictionary[threading.Thread, Callable[[], object]] = WeakKeyDictionary()


def start_thread(
    work: Callable[[], object], name: str, stop: Callable[[], object]
) -> threading.Thread:
    """Starts a daemon thread of our own. At exit, `stop` is called to make `work` return."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    _calls[thread], _stops[thread] = 1, stop
    thread.start()
    return thread


def count_call(change: int) -> None:
    """Notes that this thread enters (1) or leaves (-1) filmstrip."""
    thread = threading.current_thread()
    if thread.daemon and thread is not threading.main_thread():
        _calls[thread] = 1 if exiting else _calls.get(thread, 0) + change
        if exiting:
            raise SystemExit


@atexit.register
def _end_threads() -> None:
    global exiting
    exiting, start = True, time.monotonic()
    for thread in threading.enumerate():
        if stop := _stops.get(thread):
            stop()
    while any(
        time.monotonic() - start < (_BUSY_SECONDS if _calls[thread] else _AWAY_SECONDS)
        for thread in threading.enumerate()
        if thread in _calls and thread is not threading.current_thread()
    ):
        time.sleep(0.005)
