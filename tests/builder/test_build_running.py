"""Long builds: workers, Dask, stopping and carrying on."""

import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import filmstrip
from filmstrip._builder import progress
from support.building import COMMAND, Built, encoded, picture, pictures, run, write_folder
from support.resources import wait_until


def staged(archive):
    return sorted(Path(f"{archive}.partial-build").glob("*.chunk"))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_workers_give_the_same_bytes_from_a_script_without_a_guard(many, tmp_path):
    source, expected = many
    (script := tmp_path / "script.py").write_text(
        "import sys, filmstrip\n"
        "print(filmstrip.build(sys.argv[1], sys.argv[2], workers=2).images, 'torch' in sys.modules)"
    )
    command = [sys.executable, script, source, tmp_path / "a.arrow"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("120 False\n", "")
    assert (tmp_path / "a.arrow").read_bytes() == expected.bytes


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_build_carries_on(many, tmp_path, stop):
    (source, expected), archive = many, tmp_path / "a.arrow"
    command = [*COMMAND, "build", source, archive, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(staged(archive)) >= 3)
        children = psutil.Process(process.pid).children()
        assert len(children) >= 2
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    wait_until(lambda: not any(map(is_running, children)))
    assert not archive.exists()
    staged(archive)[0].write_bytes(staged(archive)[1].read_bytes()[:-9])
    built = Built.build(source, archive)
    assert built.summary.resumed > 0
    assert built.bytes == expected.bytes
    assert list(tmp_path.iterdir()) == [archive]


def test_a_full_disk_leaves_work_to_carry_on_from(many, tmp_path):
    (source, expected), archive = many, tmp_path / "a.arrow"

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(expected.bytes) // 2,) * 2)

    result = run("build", source, archive, "--workers", 1, preexec_fn=limit)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: cannot write {archive}")
    assert not archive.exists()
    built = Built.build(source, archive)
    assert (built.summary.resumed, built.bytes) == (120, expected.bytes)


def test_resuming_notices_changed_files_and_settings(folder, tmp_path):
    archive = tmp_path / "a.arrow"
    (folder / "cat/6.png").write_bytes(b"damaged")
    write_folder(folder, pictures(f"bee/{number}.png" for number in range(10, 14)))
    for qp in (40, None):
        with pytest.raises(filmstrip.BuildError):
            filmstrip.build(folder, archive, qp=qp)
    (folder / "cat/6.png").unlink()
    (folder / "ant/1.png").write_bytes(encoded(picture(9)))
    built = Built.build(folder, archive)
    assert built.summary.resumed == 4
    assert built.bytes == Built.build(folder, tmp_path / "fresh.arrow").bytes


def test_resuming_notices_a_change_in_the_middle_of_a_long_array(tmp_path):
    def samples(value, last):
        for number in range(60):
            nested = [np.where(np.arange(2000) == 1000, value * (number == 0), 0)]
            yield {"image": last if number == 59 else picture(0, (8, 8)), "nested": nested}

    with pytest.raises(filmstrip.BuildError):
        filmstrip.build(samples(1, b"damaged"), tmp_path / "a.arrow", workers=1)
    built = Built.build(samples(2, picture(0)), tmp_path / "a.arrow")
    assert (built["nested"][0][0][1000], built.summary.resumed > 40) == (2, True)


def test_nothing_is_replaced_without_force(folder, tmp_path):
    (archive := tmp_path / "a.arrow").write_bytes(b"precious")
    with pytest.raises(filmstrip.BuildError, match="--force"):
        filmstrip.build(folder, archive)
    with pytest.raises(filmstrip.BuildError, match="cannot read"):
        filmstrip.build([b"damaged"], archive, force=True)
    assert archive.read_bytes() == b"precious"
    assert Built.build(folder, archive, force=True).shows(range(5))
    with pytest.raises(filmstrip.ArgumentError, match="named like a source"):
        filmstrip.build(folder, folder / "ant/1.png", force=True)


def test_two_builds_of_one_archive_do_not_mix(folder, tmp_path):
    def images():
        with pytest.raises(filmstrip.BuildError, match="another process"):
            filmstrip.build(folder, tmp_path / "a.arrow")
        yield picture(7)

    assert Built.build(images(), tmp_path / "a.arrow").shows([7])


def test_progress_gives_rate_time_left_and_size(build, folder, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    build(folder, progress=False)
    assert capsys.readouterr().err == ""
    build(folder)
    first = capsys.readouterr().err.splitlines()[0]
    assert all(part in first for part in ("4/5", "images/s", "left", "about"))


@pytest.mark.slow
def test_dask_survives_a_killed_worker(many, tmp_path):
    distributed = pytest.importorskip("distributed")
    (source, expected), archive = many, tmp_path / "a.arrow"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
    ) as cluster:
        victim, killed = cluster.workers[0].pid, []

        def kill():
            wait_until(lambda: len(staged(archive)) >= 3)
            os.kill(victim, signal.SIGKILL)
            killed.append(not archive.exists())

        (thread := threading.Thread(target=kill)).start()
        filmstrip.build(source, archive, scheduler=cluster.scheduler_address)
        thread.join()
    assert killed == [True]
    assert archive.read_bytes() == expected.bytes
