"""Runs one probe in this process. A probe is a function that yields rows for the report."""

import argparse
import ctypes
import pkgutil
from pathlib import Path

from gpu_check.setting import Setting
from gpu_check.steps import write_row

# Each probe's function and time limit, in order of worth: the budget may cut off the last ones.
PROBES = {
    "machine": ("machine:machine", 90),
    "workload": ("workload:workload", 60),
    "exactness": ("machine:exactness", 45),
    "four-cores": ("rates:four_cores", 30),
    "tests": ("suite:tests", 150),
    "decoders": ("rates:decoders", 45),
    "training": ("training:training", 75),
    "workers": ("baselines:workers", 60),
    "nvjpeg": ("baselines:nvjpeg", 45),
    "waiting": ("rates:waiting", 35),
    "strip-rows": ("rates:strip_rows", 45),
    "qp": ("rates:qp", 25),
    "cpu-decode": ("rates:cpu_decode", 25),
}


def plug_in_standin() -> None:
    from standin.build import LIBRARIES, built_libraries
    from standin.driver import Driver

    folder = built_libraries()
    for library in LIBRARIES:  # before torch, which might load a real one
        ctypes.CDLL(str(folder / f"{library}.so.1"))

    from standin.torch_model import TorchModel

    TorchModel(Driver(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PROBES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    setting = Setting(arguments.folder, arguments.photos, rehearsal=False)
    if arguments.rehearse:
        setting = Setting.for_rehearsal(arguments.folder, arguments.photos)
        if arguments.name not in ("workload", "tests"):
            plug_in_standin()
    for row in pkgutil.resolve_name(f"gpu_check.{PROBES[arguments.name][0]}")(setting):
        write_row(row)


if __name__ == "__main__":
    main()
