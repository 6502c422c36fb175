"""Runs each test in a fresh process whose only CUDA driver is the stand-in.

A process keeps the driver that it first loaded, and importing torch takes seconds. So one server
imports everything, with the stand-in first on the library path, and forks for each test.
"""

import contextlib
import faulthandler
import gc
import importlib
import io
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import warnings
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import pytest
import torch

from filmstrip import FilmstripWarning
from filmstrip._planning.selfcheck import _proven_gpu
from standin.build import HERE, built_libraries
from standin.driver import Driver

HANG_SECONDS = 120


class Server:
    def __init__(self, folder: Path):
        self.driver = Driver(folder)
        self._libraries = built_libraries()
        self._link_libraries()
        self._connection, theirs = Pipe()
        environment = os.environ | {
            "LD_LIBRARY_PATH": _prepend(folder, "LD_LIBRARY_PATH"),
            "PYTHONPATH": _prepend(HERE.parent, "PYTHONPATH"),
            "OMP_NUM_THREADS": "1",  # OpenMP's threads do not survive fork
        }
        command = [sys.executable, "-m", __name__, str(theirs.fileno())]
        with theirs:
            self._process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])

    def run(self, function, arguments):
        """Returns the exit status of `function(**arguments)`, and all that it printed."""
        self._link_libraries()
        self._connection.send_bytes(
            pickle.dumps((function.__module__, function.__name__, arguments))
        )
        return self._connection.recv()

    def close(self):
        self._connection.close()
        self._process.terminate()  # a forked process may still hold the connection open
        self._process.wait()

    def _link_libraries(self):
        for library in self._libraries.iterdir():
            link = self.driver.folder / library.name
            link.unlink(missing_ok=True)
            link.symlink_to(library)


def _prepend(folder, variable):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def _run_test(module, name, arguments):
    """Whatever else a test shows, it must break no rule and leave nothing behind."""
    driver = arguments["driver"]
    driver.clear_faults()
    warnings.simplefilter("error", FilmstripWarning)
    getattr(importlib.import_module(module), name)(**arguments)
    driver.clear_faults()
    _proven_gpu.cache_clear()  # a process keeps it on purpose
    gc.collect()
    violations, leaked = driver.take_violations(), driver.tallies("live.")
    assert not violations, f"the driver was misused: {violations[:5]}"
    assert not leaked, f"left in the driver: {dict(leaked)}"


def _child(request, output):
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    faulthandler.enable()
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    status = 0
    try:
        _run_test(*pickle.loads(request))
    except SystemExit:
        raise  # a test of what happens when the interpreter shuts down
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status)


def _serve(connection):
    # Collecting imports the tests with pytest's explanatory assertions.
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(["--collect-only", "-p", "no:cacheprovider", str(HERE)])
    # What these import at first use would otherwise cost each test most of a second.
    torch.testing.assert_close(torch.ones(1), torch.ones(1))
    importlib.import_module("filmstrip._loader.prefetcher")
    importlib.import_module("numpy.random")
    gc.freeze()
    while True:
        try:
            request = connection.recv_bytes()
        except EOFError:
            os._exit(0)
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            if not (child := os.fork()):
                _child(request, output)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            output.seek(0)
            connection.send((status, output.read()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
