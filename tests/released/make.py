"""Writes whichever fixtures are missing, and changes none: `cd tests && python -m released.make`.

Those in 0.1.0/ were written by release 0.1.0, commit 37a741b.
"""

import json
import os
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import filmstrip
from released import ARCHIVE, FIXTURES, LATER, draws, libraries, runs
from support.archives import build, scene
from support.rich import FURTHER, objects, rich_sample

SIZES = {"cat/wide": (270, 66), "cat/tall": (40, 70), "dog/odd": (33, 17), "dog/dot": (1, 1)}


def write_source(folder):
    """A manifest with columns of the user's, masks and boxes, as the arguments of `build`."""
    rows = ["path,label,weight,count,kept,note"]
    coco = {"images": [], "annotations": [], "categories": [{"id": 4, "name": "patch"}]}
    for number, (name, (width, height)) in enumerate(SIZES.items()):
        ids = np.add.outer(np.arange(height) // 8, np.arange(width) // 8 * 300).astype(np.uint16)
        for path, image in (
            (folder / f"{name}.png", scene(width, height, number)),
            (folder / "masks" / f"{name}.png", Image.fromarray(ids)),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
        rows.append(f"{name}.png,{name[:3]},{number / 4},{width},{number < 2},é {number}")
        entry = {"id": number, "file_name": f"{name}.png", "width": width, "height": height}
        coco["images"].append(entry)
        box = {"bbox": [0, height / 4, width / 2, height / 2], "category_id": 4}
        coco["annotations"].append({"id": number, "image_id": number, **box})
    (folder / "list.csv").write_text("\n".join(rows))
    (folder / "coco.json").write_text(json.dumps(coco))
    return {"source": folder / "list.csv", "masks": folder / "masks", "coco": folder / "coco.json"}


def write_archives(folder):
    source = write_source(folder)
    for effort in ("normal", "fast"):
        if not (path := FIXTURES / f"{effort}.arrow").exists():
            data = filmstrip.Dataset(build(path=path, effort=effort, **source))
            np.savez_compressed(path.with_suffix(".npz"), *(np.array(image) for image, _ in data))


def write_draws():
    """For each new entry, what it draws, and its pickle."""
    pinned = {key.partition(":")[0] for key in draws.pins()}
    for name in draws.PINNED.keys() - pinned:
        stem, subject = LATER / "draws" / name.replace("/", "-"), draws.PINNED[name]
        Path(f"{stem}.pickle").write_bytes(pickle.dumps({name: subject}))
        observed = {f"{name}: {key}": value for key, value in draws.observe(name, subject).items()}
        np.savez_compressed(f"{stem}.npz", **observed)


def write_libraries():
    for name in libraries.PIPELINES:
        if not (path := LATER / "libraries" / f"{name.replace(' ', '-')}.npz").exists():
            np.savez_compressed(path, **libraries.observe(name))


def write_format_2():
    if not (path := LATER / "format-2.arrow").exists():
        samples = [rich_sample(number, (20, 12)) | objects(number) for number in range(2)]
        data = filmstrip.Dataset(build(samples, path, **FURTHER), columns=["target"])
        np.savez_compressed(path.with_suffix(".npz"), *(np.array(target) for _, target in data))


def write_states(folder):
    """For each new loader, a state inside its second epoch and one at its end, and what follows."""
    for name in runs.LOADERS.keys() - runs.pins().keys():
        loader = runs.make_loader(name, folder, seed=11)
        list(loader)
        loader.set_epoch(1)
        batches = iter(loader)
        next(batches)
        inside, rest = loader.state_dict(), runs.numbers_in(list(batches))
        at_the_end = loader.state_dict()
        loader.set_epoch(2)
        following = runs.numbers_in(next(iter(loader)))
        pins = {"inside": [inside, rest], "at the end": [at_the_end, following]}
        write_json(LATER / "states" / f"{name}.json", {name: pins})


def write_pickles():
    # A pickle holds its archive's absolute path. This one leads to wherever the reader stands.
    os.chdir(FIXTURES)
    datasets = runs.datasets(f"/proc/self/cwd/{ARCHIVE.name}")
    sampler = filmstrip.Sampler(datasets["recipe"], seed=2, length=6)
    list(sampler)
    for name, value in {"transforms": draws.PINNED, "datasets": (datasets, sampler)}.items():
        if not (path := FIXTURES / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(value))
    passes = {name: runs.one_pass(data) for name, data in datasets.items()}
    write_json(FIXTURES / "datasets.json", passes | {"sampler": list(sampler)})


def write_json(path, entries):
    """An entry a line."""
    if path.exists():
        return
    entries = json.loads(json.dumps(entries), parse_float=lambda text: round(float(text), 4))
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", filmstrip.FilmstripWarning)
    with tempfile.TemporaryDirectory() as scratch:
        write_archives(Path(scratch))
        write_draws()
        write_libraries()
        write_format_2()
        write_states(Path(scratch))
    write_pickles()
