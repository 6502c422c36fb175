"""One rank of a job that streams, on what stands for a machine of its own."""

import json
import os
import sys
from pathlib import Path

import torch.distributed

import filmstrip
from support.training import indexed, loader_of, run

url, folder = sys.argv[1], Path(sys.argv[2])
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
os.environ["FILMSTRIP_CACHE"] = str(folder / f"cache-{rank}")
data = indexed(url, stream="3MB")
batches = run(loader_of(data, 12, sampler=filmstrip.Sampler(data, window=300)))
(folder / f"{rank}.json").write_text(json.dumps(batches))

# Under one budget the ranks agree on a default window. Under two, the later to ask is told.
for name, budget in (("same", "3MB"), ("own", f"{4 + rank}MB")):
    try:
        outcome = list(filmstrip.Sampler(indexed(url, stream=budget)))
    except filmstrip.ArgumentError as error:
        outcome = str(error)
    (folder / f"{name}-{rank}.json").write_text(json.dumps(outcome))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
