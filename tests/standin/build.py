"""Compiles the stand-in's two libraries on demand, with nothing but the system's C++ compiler."""

import hashlib
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CORE = ROOT / "csrc"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", f"-I{HERE}", f"-I{CORE}"]
COMPILER.append("-U_FORTIFY_SOURCE")  # which forbids a `_longjmp` to another stack
LIBRARIES = ("libcuda", "libnvcuvid")


def imported_calls(header: str) -> list[str]:
    """The driver's functions that a header of the core declares."""
    calls = re.findall(r"FILMSTRIP_IMPORT\(\s*(cu\w+)", (CORE / "cuda" / header).read_text())
    assert calls
    return calls


def built_libraries() -> Path:
    """The folder that holds `libcuda.so.1` and `libnvcuvid.so.1` for the present sources."""
    patterns = "warp/*.h", "steps/*.h", "cuda/kernels/*"
    sources = [*HERE.glob("lib*/*"), *(path for each in patterns for path in CORE.glob(each))]
    text = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(sources)])
    folder = ROOT / "build/standin" / hashlib.sha256(text).hexdigest()[:16]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _build(Path(scratch))
            # Another test process may be loading the same folder: files appear whole or not at all.
            try:
                Path(scratch, "out").rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder


def _build(scratch: Path) -> None:
    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(lambda library: _compile(library, scratch), LIBRARIES))
    (scratch / "out").mkdir()
    needed: list[Path] = []
    for library, compiled in zip(LIBRARIES, objects, strict=True):
        name = f"{library}.so.1"
        flags = ["-shared", "-pthread", f"-Wl,-soname,{name}", "-ldl"]
        subprocess.run(
            [*COMPILER, compiled, *needed, *flags, "-o", scratch / "out" / name], check=True
        )
        needed.append(scratch / "out" / name)


def _compile(library: str, scratch: Path) -> Path:
    """Compiles a library as one unit, which reads the standard headers once."""
    unit = "".join(f'#include "{path}"\n' for path in sorted((HERE / library).glob("*.cpp")))
    compiled = scratch / f"{library}.o"
    flags = ["-O1", "-fPIC", "-Wall", "-Wextra", "-Wno-unknown-pragmas", "-ffp-contract=off"]
    flags += ["-c", "-x", "c++", "-"]
    subprocess.run([*COMPILER, *flags, "-o", compiled], input=unit, text=True, check=True)
    return compiled
