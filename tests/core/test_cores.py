"""The default of `threads`: this rank's share of the cores."""

import os

import loky
import pytest

from filmstrip import _cuda
from filmstrip._loader.device.engine import default_threads, local_ranks

SRUN = {"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "1", "SLURM_CPUS_ON_NODE": "24"}
LIGHTNING = {"WORLD_SIZE": "4", "LOCAL_RANK": "1", "MASTER_ADDR": "127.0.0.1"}
# The environment and the cores that the process may use; then the ranks here, and the threads.
LAUNCHES = {
    "alone": ({}, 24, 1, 24),
    "a large machine": ({}, 200, 1, 32),
    "torchrun": ({"LOCAL_WORLD_SIZE": "4", "WORLD_SIZE": "16"}, 24, 4, 6),
    "more ranks than cores": ({"LOCAL_WORLD_SIZE": "4"}, 2, 4, 1),
    "srun": (SRUN, 24, 4, 6),
    "srun, with each task bound to its share": (SRUN, 6, 4, 6),
    "srun, with tasks that export the count": (SRUN | {"LOCAL_WORLD_SIZE": "4"}, 6, 4, 6),
    "mp.spawn on many machines": ({"WORLD_SIZE": "64"}, 24, 8, 3),
    "srun's last machine": (SRUN | {"SLURM_NODEID": "2"}, 24, 2, 12),
    "torchrun under srun": (
        {"SLURM_STEP_TASKS_PER_NODE": "2(x3)", "LOCAL_WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "a"},
        8,
        4,
        2,
    ),
    "sbatch without srun": ({"SLURM_NTASKS_PER_NODE": "4", "SLURM_CPUS_ON_NODE": "24"}, 24, 1, 24),
    "Lightning": (LIGHTNING, 24, 4, 6),
    "Lightning on two machines": (LIGHTNING | {"WORLD_SIZE": "16", "MASTER_ADDR": "a"}, 24, 8, 3),
    "nonsense": ({"LOCAL_WORLD_SIZE": "-1", "WORLD_SIZE": "", "SLURM_NODEID": "7"}, 24, 1, 24),
}


@pytest.mark.parametrize(
    ("variables", "cores", "ranks", "threads"), LAUNCHES.values(), ids=LAUNCHES
)
def test_each_launchers_ranks_share_the_cores(monkeypatch, variables, cores, ranks, threads):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(loky, "cpu_count", lambda: cores)
    monkeypatch.setattr(_cuda, "device_count", lambda: 8)
    assert (local_ranks(), default_threads()) == (ranks, threads)
