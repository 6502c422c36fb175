"""Runs one probe in this process. A probe is a function that yields rows for the report.

A row that has a "fault" fails the step, once the probe has yielded the rest.
"""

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
    "four-cores": ("rates:four_cores", 45),
    "qp": ("rates:qp", 25),
    "sharing": ("rates:sharing", 35),
    "workers": ("baselines:workers", 60),
    "nvjpeg": ("baselines:nvjpeg", 45),
    "training": ("training:training", 75),
    "recipes": ("rates:heavy_recipes", 40),
    "decoders": ("rates:decoders", 45),
    "strip-rows": ("rates:strip_rows", 45),
    "waiting": ("rates:waiting", 35),
    "tests": ("suite:tests", 240),
}
REHEARSALS = ("healthy", "wrong-nvdec", "missing-nvdec")


def plug_in_standin(rehearsal: str) -> None:
    from standin.build import LIBRARIES, built_libraries
    from standin.driver import Driver

    folder = built_libraries()
    for library in LIBRARIES:  # before torch, which might load a real one
        ctypes.CDLL(str(folder / f"{library}.so.1"))

    from standin.loaders import plug_in_gpu

    driver = Driver(folder)
    plug_in_gpu(driver, self_check=True)
    if rehearsal == "wrong-nvdec":
        driver.set(wrong_above_rows=0)
    elif rehearsal == "missing-nvdec":
        driver.hide_symbol("cuvidGetDecoderCaps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PROBES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--rehearse", choices=REHEARSALS)
    arguments = parser.parse_args()
    setting = Setting(arguments.folder, arguments.photos, rehearsal=False)
    if arguments.rehearse:
        setting = Setting.for_rehearsal(arguments.folder, arguments.photos)
        if arguments.name not in ("workload", "tests"):
            plug_in_standin(arguments.rehearse)
    faults = []
    for row in pkgutil.resolve_name(f"gpu_check.{PROBES[arguments.name][0]}")(setting):
        write_row(row)
        if "fault" in row:
            faults.append(row["fault"])
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
