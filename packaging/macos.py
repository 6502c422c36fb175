"""Compiles and links the core for arm64 macOS, on any machine: `make check-macos`.

It shows that nothing in the core needs Linux or x86. It cannot run the result. The compiler and
the system's headers come from PyPI's ziglang, and Python's headers are this machine's.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CORE = Path(__file__).resolve().parents[1] / "csrc"
COMPILER = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos.11.0"]
_ARM64_MACH_O = bytes.fromhex("cffaedfe0c000001")


def main(folder: Path) -> None:
    pybind11 = [sys.executable, "-m", "pybind11", "--includes"]
    includes = subprocess.check_output(pybind11, text=True).replace("-I", "-isystem").split()
    flags = ["-std=c++17", "-O0", "-g0", "-fno-sanitize=all", "-Wall", "-Wextra", "-Werror"]
    # As in CMakeLists.txt, the bindings are one unit.
    bindings = folder / "bindings.cpp"
    bindings.write_text("".join(f'#include "{path}"\n' for path in CORE.glob("bindings/*.cpp")))
    sources = [bindings, *(path for path in CORE.rglob("*.cpp") if path.parent.name != "bindings")]

    def compile_one(number: int) -> Path:
        output = folder / f"{number}.o"
        command = [*COMPILER, *flags, f"-I{CORE}", *includes, "-c", str(sources[number])]
        subprocess.run([*command, "-o", output], check=True)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, range(len(sources))))
    module = folder / "_core.so"
    link = [*COMPILER, "-w", "-shared", "-undefined", "dynamic_lookup"]
    subprocess.run([*link, *objects, "-o", module], check=True)
    assert module.read_bytes().startswith(_ARM64_MACH_O)
    print(f"arm64 macOS: {len(sources)} units compile without a warning, and link")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
