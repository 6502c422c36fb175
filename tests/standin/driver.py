"""The tests' handle on the stand-in: its settings, its faults and what it has seen."""

import ctypes
from collections import Counter
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import av

from support.resources import wait_until

OUT_OF_MEMORY = 2
NO_BINARY_FOR_GPU = 209
ILLEGAL_ADDRESS = 700
NOT_SUPPORTED = 801
UNKNOWN = 999

_SIGNATURES = {
    "use_libavcodec": (None, c_char_p),
    "hide": (None, c_char_p),
    "set": (c_bool, c_char_p, c_int64),
    "inject": (None, c_char_p, c_int, c_int64, c_int),
    "clear_faults": (None,),
    "tallies": (c_char_p,),
    "take_violations": (c_char_p,),
    "torch_stream": (c_size_t, c_int),
    "torch_adopt": (None, c_int, c_void_p, c_size_t),
    "torch_copy": (None, c_int, c_size_t, c_void_p, c_void_p, c_size_t),
    "torch_mark": (c_size_t, c_int, c_size_t),
    "torch_wait": (None, c_int, c_size_t, c_size_t),
    "torch_reached": (c_bool, c_size_t),
    "torch_reach": (None, c_size_t),
}


class Fault(IntEnum):
    """As `Fault::Action` in libcuda/state.h, which says what each does."""

    FAIL_ONCE = 0
    FAIL_ALWAYS = 1
    DROP = 2
    STALL = 3
    LOSE_DEVICE = 4


class Driver:
    def __init__(self, folder: Path):
        self.folder = folder

    @cached_property
    def _library(self):
        library = ctypes.CDLL(str(self.folder / "libcuda.so.1"))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, f"standin_{name}")
            function.restype, function.argtypes = result, arguments
        library.standin_use_libavcodec(av._core.__file__.encode())
        return library

    def control(self, name, *arguments):
        arguments = [value.encode() if isinstance(value, str) else value for value in arguments]
        return getattr(self._library, f"standin_{name}")(*arguments)

    def set(self, **settings):
        """Changes the settings that libcuda/state.h lists."""
        for name, value in settings.items():
            assert self.control("set", name, value), f"no such setting: {name}"

    def inject(self, call, fault=Fault.FAIL_ONCE, nth=1, result=UNKNOWN):
        """Strikes the `nth` call from now."""
        self.control("inject", call, fault, nth, result)

    def clear_faults(self):
        self.control("clear_faults")

    def hide_symbol(self, symbol):
        self.control("hide", symbol)

    def hide_library(self, name):
        """An empty file ends dlopen's search; a missing one could lead it to a real driver."""
        (self.folder / name).unlink()
        (self.folder / name).touch()

    def tallies(self, prefix=""):
        """The counts that are not zero, such as `calls.cuInit`, `created.stream`, `live.memory`."""
        pairs = (line.split() for line in self.control("tallies").decode().splitlines())
        return Counter(
            {
                name.removeprefix(prefix): int(count)
                for name, count in pairs
                if name.startswith(prefix) and int(count)
            }
        )

    def wait_until_struck(self, call):
        wait_until(lambda: self.tallies("struck.")[call])

    def take_violations(self):
        """Runs all queued work, then returns and forgets the misuse seen so far."""
        return self.control("take_violations").decode().splitlines()
