"""`filmstrip.ImageFolder`, beside torchvision's."""

import errno
import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision.transforms import v2

import filmstrip
from filmstrip._builder import staging
from support.building import CLASS_FILES, encoded, picture, pictures, write_folder

NAMES = ["a", "B", "a b", "a-b", "a.b", "10", "9", "007", "é", ".hidden", "train", "x\udcff", "[a]"]
SUFFIXES = [".png", ".PNG", ".jpg", ".JPEG", ".bmp", ".webp", ".tif", ".gif", ".txt", ".csv", ""]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FILMSTRIP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def root(tmp_path):
    return write_folder(tmp_path / "photos", pictures(CLASS_FILES))


def archives_in(cache):
    return sorted(cache.rglob("*.arrow"))


def assert_as_torchvision(ours, theirs):
    for name in ("root", "classes", "class_to_idx", "samples", "imgs", "targets"):
        assert getattr(ours, name) == getattr(theirs, name), name
    for (image, label), (expected, wanted) in zip(ours, theirs, strict=True):
        assert (image.mode, image.tobytes(), label) == (expected.mode, expected.tobytes(), wanted)


@pytest.mark.parametrize("seed", range(6))
def test_any_folder_is_read_as_torchvision_reads_it(seed, tmp_path, monkeypatch):
    rng, root = np.random.default_rng(seed), tmp_path / "photos"
    for number in range(30):
        folder = root.joinpath(*rng.choice(NAMES, rng.integers(0, 4)))
        folder.mkdir(parents=True, exist_ok=True)
        name = f"{rng.choice(NAMES)}{number}{rng.choice(SUFFIXES)}"
        (folder / name).write_bytes(encoded(picture(number, (9, 7))))
    (root / "linked").symlink_to(write_folder(tmp_path / "elsewhere", pictures(["in/1.png"])))
    monkeypatch.chdir(tmp_path)
    given = [root, str(root), "photos/", "./photos", Path("photos"), "~/photos"][seed]
    monkeypatch.setenv("HOME", str(tmp_path))
    ours = filmstrip.ImageFolder(given, allow_empty=True, progress=False)
    assert_as_torchvision(ours, datasets.ImageFolder(given, allow_empty=True))


def test_it_builds_once_says_where_and_leaves_the_folder_alone(root, cache, capsys):
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    transform = v2.Compose([v2.CenterCrop(16), v2.PILToTensor()])
    data = filmstrip.ImageFolder(root, transform, lambda label: label + 10)
    assert f"5 images of {root}: {data.filename}" in capsys.readouterr().err
    built = os.stat(data.filename)
    (root / "ant" / "notes.txt").touch()
    assert os.stat(filmstrip.ImageFolder(root).filename).st_ino == built.st_ino
    assert not capsys.readouterr().err
    assert archives_in(cache) == [Path(data.filename)]

    ((images, labels),) = filmstrip.DataLoader(data, batch_size=5, device="cpu")
    assert torch.equal(images, torch.stack([x for x, _ in datasets.ImageFolder(root, transform)]))
    assert labels.tolist() == [10, 10, 10, 11, 12]
    del before[root / "ant"]
    assert {path: path.stat().st_mtime_ns for path in before} == before


def replace_in_secret(root):
    """With another image, of the same size in bytes and the same date."""
    path = root / "bee" / "same.bmp"
    times = path.stat()
    picture(8).save(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


CHANGES = {
    "added": lambda root: picture(9).save(root / "bee" / "new.png"),
    "removed": lambda root: (root / "ant" / "1.png").unlink(),
    "moved": lambda root: (root / "ant" / "1.png").rename(root / "bee" / "1.png"),
    "class renamed": lambda root: (root / "ant").rename(root / "wasp"),
    "replaced": replace_in_secret,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed_and_the_superseded_archives_go(root, cache, change):
    picture(7).save(root / "bee" / "same.bmp")
    filmstrip.ImageFolder(root, size=16, progress=False)
    older = filmstrip.ImageFolder(root, progress=False)
    assert len(archives_in(cache)) == 2
    CHANGES[change](root)
    data = filmstrip.ImageFolder(root, progress=False)
    assert_as_torchvision(data, datasets.ImageFolder(root))
    assert archives_in(cache) == [Path(data.filename)]
    assert older[0][0].tobytes() == picture(0).tobytes()


def test_choices_of_files_and_classes_are_honoured_side_by_side(root, cache):
    def choosing(base):
        class Chosen(base):
            def find_classes(self, directory):
                return ["cat", "ant"], {"cat": 0, "ant": 3, "bee": 0}

        return Chosen

    def is_odd(path):
        return int(Path(path).stem) % 2 == 1

    for _ in range(2):
        options = {"is_valid_file": is_odd, "allow_empty": True}
        ours = filmstrip.ImageFolder(root, progress=False, **options)
        assert_as_torchvision(ours, datasets.ImageFolder(root, **options))
        ours = choosing(filmstrip.ImageFolder)(root, progress=False)
        assert_as_torchvision(ours, choosing(datasets.ImageFolder)(root))
        assert len(archives_in(cache)) == 2


def test_archives_of_files_with_other_suffixes_are_superseded_too(root, cache):
    for number in range(2):
        picture(number).save(root / "ant" / f"{number}.gif")
        options = {"is_valid_file": lambda path: path.endswith(".gif"), "allow_empty": True}
        data = filmstrip.ImageFolder(root, progress=False, **options)
        assert_as_torchvision(data, datasets.ImageFolder(root, **options))
        assert archives_in(cache) == [Path(data.filename)]


def test_exif_is_ignored_as_by_torchvision_unless_it_is_asked_for(root):
    exif = Image.Exif()
    exif[274] = 6
    picture(0).save(root / "ant" / "0.jpg", exif=exif)
    assert_as_torchvision(filmstrip.ImageFolder(root), datasets.ImageFolder(root))
    assert filmstrip.ImageFolder(root, exif="apply")[0][0].size == (30, 40)


def test_a_loader_that_is_set_later_is_refused_too(root):
    with pytest.raises(filmstrip.ArgumentError, match="loader cannot be honoured"):
        filmstrip.ImageFolder(root).loader = Image.open


def test_subsets_and_pickles_keep_the_real_paths(root):
    data = pickle.loads(pickle.dumps(filmstrip.ImageFolder(root, mode="L").subset([4, 0])))
    assert data.samples == [(str(root / CLASS_FILES[4]), 2), (str(root / CLASS_FILES[0]), 0)]
    assert data[0][0].mode == "L"


def test_what_cannot_be_honoured_is_refused_by_name(root, cache, monkeypatch):
    class Listing(filmstrip.ImageFolder):
        def make_dataset(self): ...

    refusals = {
        "loader": lambda: filmstrip.ImageFolder(root, loader=Image.open),
        "make_dataset": lambda: Listing(root),
        "no masks=": lambda: filmstrip.ImageFolder(root, masks=root),
        "qp must be": lambda: filmstrip.ImageFolder(root, qp=0),
        "no folder at": lambda: filmstrip.ImageFolder(root / "missing"),
        "no class folder": lambda: filmstrip.ImageFolder(root / "bee"),
    }
    for message, call in refusals.items():
        with pytest.raises(filmstrip.Error, match=message):
            call()
    (root / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match=r"classes empty.*allow_empty"):
        filmstrip.ImageFolder(root, loader=datasets.folder.default_loader)
    monkeypatch.setenv("FILMSTRIP_CACHE", str(root / "cache"))
    with pytest.raises(filmstrip.ArgumentError, match="lies in"):
        filmstrip.ImageFolder(root, allow_empty=True)
    assert not cache.exists()
    assert not (root / "cache").exists()


@pytest.mark.filterwarnings("ignore:building")
def test_an_unreadable_image_is_named_or_left_out_with_a_warning_each_time(root):
    (root / "bee" / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(filmstrip.BuildError, match=r"bee/cut\.png"):
        filmstrip.ImageFolder(root)
    for _ in range(2):
        with pytest.warns(filmstrip.FilmstripWarning, match="1 unreadable image"):
            data = filmstrip.ImageFolder(root, on_error="skip")
        assert [path for path, _ in data.samples] == [str(root / name) for name in CLASS_FILES]


def test_ranks_that_start_together_wait_for_one_build(root, cache, monkeypatch):
    finish, others, found = staging.Staging.finish, [], []
    monkeypatch.setattr(sys, "stderr", said := io.StringIO())  # capsys can lose a thread's text

    def start_another_rank(*arguments):
        others.append(threading.Thread(target=lambda: found.append(filmstrip.ImageFolder(root))))
        others[-1].start()
        while "waiting for another process" not in said.getvalue() and others[-1].is_alive():
            others[-1].join(0.01)
        assert others[-1].is_alive()
        finish(*arguments)

    monkeypatch.setattr(staging.Staging, "finish", start_another_rank)
    data = filmstrip.ImageFolder(root)
    (other,) = others
    other.join()
    assert found[0].filename == data.filename


def test_a_full_disk_leaves_nothing_that_opens(root, cache, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(filmstrip.BuildError, match="No space left"):
            filmstrip.ImageFolder(root)
    assert archives_in(cache) == []
    assert_as_torchvision(filmstrip.ImageFolder(root), datasets.ImageFolder(root))


@pytest.mark.forks
def test_a_killed_build_leaves_nothing_that_opens_and_no_lock(root, cache):
    script = (
        "import os, sys, filmstrip\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "filmstrip.ImageFolder(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, root]).returncode == -signal.SIGKILL
    assert archives_in(cache) == []
    shutil.copy(root / CLASS_FILES[0], root / "cat")
    assert_as_torchvision(filmstrip.ImageFolder(root), datasets.ImageFolder(root))
    assert not list(cache.rglob("*.partial-build"))
