"""Counts the instructions that the CUDA warp executes for a pixel, and its spills. It needs no GPU.

    make warp-instructions

It interprets the kernels' machine code for an H100 (sm_90) on one 96x96 float16 output, and
requires the pixels to be the CPU reference's. Idle lanes count as much as busy ones.
It fails if a kernel spills or misses its target.
"""

import ctypes
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import kernels
import numpy as np

from warp_instructions.interpreter import Program
from warp_instructions.machine import Machine

HERE = Path(__file__).parent
SIDE, PICTURE_SIDE = 96, 320
BLOCK = (32, 8)
FILTERS = ("nearest", "bilinear", "bicubic")
CASES = [("aligned", 1.2), ("aligned", 3.0), ("oblique", 1.2)]  # with the shrink
TARGET = 0.28  # of the baseline


def disassemble(image: bytes, scratch: Path) -> str:
    (scratch / "cubin").write_bytes(image)
    programs = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/nvdisasm"))
    command = [next(programs, "nvdisasm"), "-c", scratch / "cubin"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def per_pixel(
    program: Program, block_rows: int, host: ctypes.CDLL, kind: str, shrink: float, angle: float
) -> float:
    """`block_rows` is how many rows of the output a block writes."""
    warp_bytes, output_bytes = 1024, 3 * SIDE * SIDE * 2
    memory = np.random.default_rng(0).integers(0, 256, 1 << 20, np.uint8)
    warp, output, expected, pixels = np.split(memory, np.cumsum([warp_bytes, *[output_bytes] * 2]))
    setting = SIDE, FILTERS.index(kind), ctypes.c_float(shrink), ctypes.c_float(angle)
    host.prepare(warp.ctypes, pixels.ctypes, PICTURE_SIDE, output.ctypes, expected.ctypes, *setting)
    machine = Machine(memory, (SIDE // BLOCK[0], SIDE // block_rows), BLOCK, warp.ctypes.data)
    issued = program.run(machine)
    np.testing.assert_allclose(output.view(np.float16), expected.view(np.float16), atol=0.125)
    return issued / SIDE**2


def main(scratch: Path) -> bool:
    passed = True
    compiler = kernels.find_compiler()
    targets = [target for target in kernels.targets_of(compiler) if target.startswith("sm_")]
    built = {target: compiler.compile(target) for target in targets}
    for target, (_, log) in built.items():
        registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
        spilt = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
        print(f"CUDA {compiler.version}, {target}: {registers} registers, {spilt} bytes spilt")
        passed &= not spilt

    library = scratch / "host.so"
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", f"-I{kernels.CORE}", "-o", str(library)]
    subprocess.run(["c++", *flags, HERE / "host.cpp"], check=True)
    host = ctypes.CDLL(str(library))
    listing = disassemble(built["sm_90"][0], scratch)
    baseline_image, _ = compiler.compile("sm_90", HERE / "baseline.cu")
    baseline = Program(disassemble(baseline_image, scratch), "baseline")
    print(f"\n{'kernel':<24}{'shrink':>7}{'baseline':>10}{'ours':>7}{'ratio':>7}")
    for geometry, shrink in CASES:
        angle, block_rows = (0, BLOCK[0]) if geometry == "aligned" else (math.radians(20), BLOCK[1])
        for kind in FILTERS[1:]:
            name = f"warp_{geometry}_{kind}"
            before = per_pixel(baseline, BLOCK[1], host, kind, shrink, angle)
            ours = per_pixel(Program(listing, name), block_rows, host, kind, shrink, angle)
            note = "" if ours <= TARGET * before else f"  MISSED: the target is {TARGET:.2f}"
            print(f"{name:<24}{shrink:>7}{before:>10.0f}{ours:>7.0f}{ours / before:>7.2f}{note}")
            passed &= not note
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder)) else 1)
