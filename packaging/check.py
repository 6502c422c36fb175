"""Installs a repaired wheel, the sdist and a git URL elsewhere, and runs the main job on each.

    python packaging/check.py [REQUIREMENT ...]

The requirements, such as a torch version, are installed first. The wheel also takes the
tests of exits, since an installed package is torn down in another order than an editable one.
The last commit is what is checked.
"""

import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
EXITS = (
    "tests/loader/test_scripts.py::test_an_exit_with_loaders_at_work_is_clean_and_silent",
    "tests/training/test_prefetcher.py::test_exit_with_a_live_iterator_is_clean",
)


def run(*command: object, folder: Path, **settings: str) -> None:
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "CUDACXX")}
    subprocess.run(list(map(str, command)), cwd=folder, env=environment | settings, check=True)


def check_contents(wheel: Path) -> None:
    names = zipfile.ZipFile(wheel).namelist()
    assert {"filmstrip/py.typed", "filmstrip/_core.pyi"} <= set(names)
    libraries = [name for name in names if ".so" in name]
    assert [name.split(".")[0] for name in libraries] == ["filmstrip/_core"], libraries
    assert all(name.startswith("filmstrip") and "/standin/" not in name for name in names)


def main(requirements: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        venv.create(folder / "env", with_pip=True)
        python = folder / "env/bin/python"
        pip = (python, "-m", "pip", "--quiet")
        run(*pip, "install", "auditwheel", "build", "patchelf", *requirements, folder=folder)
        run("git", "clone", "--quiet", CHECKOUT, "clone", folder=folder)
        run(python, "-m", "build", "clone", "--outdir", "dist", folder=folder)
        (wheel,), (sdist,) = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
        check_contents(wheel)  # `build` made it from the sdist
        tools = str(python.parent)
        repair = (python, "-m", "auditwheel", "repair", wheel)
        run(*repair, folder=folder, PATH=f"{tools}{os.pathsep}{os.environ['PATH']}")
        (repaired,) = folder.glob("wheelhouse/*manylinux*.whl")
        check_contents(repaired)

        for source in (repaired, sdist, f"git+{CHECKOUT.as_uri()}"):
            run(*pip, "install", source, folder=folder)
            run(python, "clone/packaging/main_job.py", folder=folder, PATH=tools)  # no compiler
            if source == repaired:
                run(*pip, "install", "av", "pytest", "torchvision", folder=folder)
                run(python, "-m", "pytest", *EXITS, folder=folder / "clone")
            run(*pip, "uninstall", "--yes", "filmstrip", folder=folder)
            print(f"passed: {source}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
