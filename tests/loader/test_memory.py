"""Memory follows the crops, and not the batch times the source."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import filmstrip
from filmstrip import transforms as T
from filmstrip._loader import route
from filmstrip._loader.batch import Batch
from support.archives import build
from support.training import damaged, indexed, loader_of, run


def test_maps_are_read_one_at_a_time(tmp_path):
    sample = {"image": np.zeros((500, 500, 3), "u1"), "depth": np.ones((500, 500), "f4")}
    path = build([sample], tmp_path / "a.arrow", size=0, mask_columns=["depth"])
    data = filmstrip.Dataset(path, T.RandomCrop(16), columns=["depth"]).subset([0] * 64)
    before = pa.total_allocated_bytes()
    held, read = [], filmstrip._loader.columns.Columns.read

    def measured(*args):
        held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - before)
        return read(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filmstrip._loader.columns.Columns, "read", measured)
        tracemalloc.start()
        try:
            ((_, depth),) = loader_of(data, 64)
        finally:
            tracemalloc.stop()
    assert depth.shape == (64, 16, 16)
    assert len(held) >= 64
    assert max(held) < 8 * sample["depth"].nbytes


@pytest.mark.filterwarnings("ignore:.*per sample", "ignore:skipped")
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("first", [[], [T.Resize((64, 64))]], ids=["any size", "one size"])
def test_python_code_gets_a_few_images_at_a_time_and_the_same_ones(
    archive, tmp_path, monkeypatch, first, exact
):
    transform = T.Compose([*first, lambda image: image.resize((8, 8)), T.PILToTensor()])
    data = indexed(damaged(archive, [9, 20], tmp_path), None, transform)

    def batches():
        sampler = filmstrip.Sampler(data, shuffle=False, pad=not exact)
        return run(loader_of(data, 12, sampler=sampler, on_error="skip"))

    def counted(batch, *args):
        areas.append(sum(request.area for request in batch.requests))
        return push(batch, *args)

    at_once, areas, push = batches(), [], Batch.push
    monkeypatch.setattr(route, "_STRETCH_AREA", 20_000)
    monkeypatch.setattr(route, "_REQUEST_AREA", 20_000)
    monkeypatch.setattr(Batch, "push", counted)
    assert batches() == at_once
    assert max(areas) <= 20_000
