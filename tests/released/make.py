"""Pins what the installed filmstrip writes, in the newest release's folder. It changes no file.

cd tests && python -m released.make draws    # for new entries of draws.py and libraries.py
cd tests && python -m released.make release  # an archive, states and pickles, for a release
"""

import io
import json
import os
import pickle
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import filmstrip
from filmstrip._archive import FORMAT_VERSION
from released import ARCHIVE, NEWEST, SECOND, archives, draws, libraries, runs


def write_draws(folder):
    pinned = {key.partition(":")[0] for key in draws.pins()}
    for name in draws.PINNED.keys() - pinned:
        observed = draws.observe(name, draws.PINNED[name])
        arrays = {f"{name}: {key}": value for key, value in observed.items()}
        with create(folder / "draws" / f"{name.replace('/', '-')}.npz") as file:
            np.savez_compressed(file, **arrays)
    for name in libraries.PIPELINES:
        if not libraries.pin_of(name):
            with create(folder / "libraries" / f"{name.replace(' ', '-')}.npz") as file:
                np.savez_compressed(file, **libraries.observe(name))


def write_release(folder):
    write_archive(folder / f"format-{FORMAT_VERSION}.arrow")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FILMSTRIP_CACHE"] = scratch
        states = {name: states_of(name, Path(scratch)) for name in runs.LOADERS}
        write_json(folder / "states.json", states)
        write_pickles(folder, scratch)


def write_archive(path):
    """It has each codec with and without levels, transposed tiles, and each kind of column."""
    samples = []
    for number, (size, kind) in enumerate(archives.SOURCES):
        archives.picture(number, size).save(file := io.BytesIO(), kind)
        samples.append({"image": file.getvalue(), **archives.columns(number, size)})
    filmstrip.build(samples, path, workers=1, **archives.FURTHER)
    with create(path.with_suffix(".npz")) as file:
        np.savez_compressed(file, **archives.observe(path))


def states_of(name, scratch):
    """A state inside a loader's second epoch and one at its end, and what follows each."""
    loader = runs.make_loader(name, scratch, seed=11)
    list(loader)
    loader.set_epoch(1)
    batches = iter(loader)
    next(batches)
    inside, rest = loader.state_dict(), runs.numbers_in(list(batches))
    at_the_end = loader.state_dict()
    loader.set_epoch(2)
    following = runs.numbers_in(next(iter(loader)))
    return {"inside": [inside, rest], "at the end": [at_the_end, following]}


def write_pickles(folder, scratch):
    """Everything is used first, so that its pickle holds whatever use leaves behind."""
    for name, subject in draws.PINNED.items():
        draws.observe(name, subject)
    with create(folder / "transforms.pickle") as file:
        pickle.dump(draws.PINNED, file)

    # A pickle holds its archive's absolute path. These lead to wherever the reader stands.
    os.chdir(scratch)
    for archive in (ARCHIVE, SECOND / "format-2.arrow"):
        shutil.copy(archive, scratch)
    datasets = runs.datasets("/proc/self/cwd/normal.arrow")
    datasets |= runs.rich_datasets("/proc/self/cwd/format-2.arrow")
    expected = {name: runs.one_pass(data) for name, data in datasets.items()}
    samplers = runs.samplers(datasets["recipe"])
    with create(folder / "streamed.pickle") as file:
        pickle.dump(datasets.pop("streamed"), file)
    with create(folder / "datasets.pickle") as file:
        pickle.dump((datasets, samplers), file)
    expected |= {name: list(sampler) for name, sampler in samplers.items()}
    write_json(folder / "datasets.json", expected)


def create(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("xb")


def write_json(path, entries):
    """An entry a line."""
    entries = json.loads(json.dumps(entries), parse_float=lambda text: round(float(text), 4))
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    with create(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    warnings.simplefilter("ignore", filmstrip.FilmstripWarning)
    {"draws": write_draws, "release": write_release}[sys.argv[1]](NEWEST)
