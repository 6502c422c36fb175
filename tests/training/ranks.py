"""What each of two ranks does under torchrun. `test_frameworks.py` judges what they write down."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import WeightedRandomSampler

import filmstrip
from filmstrip import Sampler
from filmstrip import transforms as T
from support.training import draw_thrice, indexed, loader_of, run, summary


class OwnShards:
    """A user's sampler, which counts on the same global seed on every rank."""

    def __iter__(self):
        return iter(torch.randperm(24)[dist.get_rank() :: 2].tolist())


def plain_ranks(archive, early):
    torch.manual_seed(42 + dist.get_rank())
    data, few = indexed(archive), indexed(archive, 3)
    batches = iter(early)
    notes = {"early": [summary(next(batches))], "state": early.state_dict(), "length": len(early)}
    notes["early"] += run(batches) + run(early)
    notes["unseeded"] = run(loader_of(data, sampler=Sampler(data), seed=None))
    notes["unsharded"] = run(loader_of(data))
    notes["weighted"] = run(loader_of(data, sampler=WeightedRandomSampler([1] * 24, 12)))
    notes["exact"] = run(loader_of(few, 1, sampler=Sampler(few, pad=False)))
    coded = indexed(archive, 8, target_transform=draw_thrice)
    notes["workers"] = run(loader_of(coded, sampler=Sampler(coded), num_workers=1))

    torch.manual_seed(0)
    notes["own shards"] = run(loader_of(data, sampler=OwnShards()))

    model = DistributedDataParallel(torch.nn.Linear(16, 1))
    notes["steps"] = 0
    for images, _ in loader_of(few, 1, sampler=Sampler(few)):
        model(images.float()).sum().backward()  # this hangs unless both ranks come
        notes["steps"] += 1
    return notes


def under_lightning(archive, folder):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(16, 1)
            self.seen, self.validated = [], []

        def training_step(self, batch):
            self.seen.append(summary(batch))
            return self.layer(batch[0].float()).mean()

        def validation_step(self, batch):
            self.validated.append(summary(batch))

        def predict_step(self, batch):
            return summary(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-4)

    def trainer(*callbacks):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        return lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            max_epochs=3,
            num_sanity_val_steps=0,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            default_root_dir=folder,
            **quiet,
        )

    def fit(loader, *callbacks, checkpoint=None):
        model = Model()
        validation = loader_of(few, sampler=Sampler(few, shuffle=False, pad=False))
        trainer(*callbacks).fit(model, loader, validation, ckpt_path=checkpoint)
        return model

    data, few, notes = indexed(archive), indexed(archive, 5), {}
    for name, make in {
        "Sampler": lambda seed: loader_of(data, sampler=Sampler(data), seed=seed),
        "rebuilt": lambda seed: loader_of(data, shuffle=True, seed=seed, dtype=torch.float16),
    }.items():
        by_step = ModelCheckpoint(folder / name, "{step}", every_n_train_steps=1, save_top_k=-1)
        by_epoch = ModelCheckpoint(folder / name, "{epoch}", save_top_k=-1)
        model = fit(make(7), by_step, by_epoch)
        notes[name] = {"unbroken": model.seen, "validated": model.validated}
        # From the end of an epoch Lightning loads no loader's state, and so no seed.
        for stop, seed in {"step=1": 8, "step=3": 8, "step=5": 8, "epoch=1": 7}.items():
            notes[name][stop] = fit(make(seed), checkpoint=folder / name / f"{stop}.ckpt").seen

    class WithHook(Model):
        def train_dataloader(self):
            return loader_of(data, shuffle=True, dtype=torch.float16)

    trainer().fit(model := WithHook())
    notes["hook"] = model.seen
    cropped = data.with_transform(T.BucketCrop(random=True))
    buckets = filmstrip.BucketSampler(cropped, 4, [(16, 16), (24, 16)])
    notes["buckets"] = fit(loader_of(cropped, 1, batch_sampler=buckets)).seen
    notes["predicted"] = trainer().predict(Model(), loader_of(data))
    return notes


def under_accelerate(archive):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    data = indexed(archive)
    model = accelerator.prepare(torch.nn.Linear(16, 1))
    notes = {"unprepared": [], "refusals": []}
    for batch in loader_of(data, sampler=Sampler(data), device=accelerator.device):
        accelerator.backward(model(batch[0].float()).mean())
        notes["unprepared"].append(summary(batch))

    fixed = data.with_transform(T.Compose([T.CenterCrop(16), T.PILToTensor()]))
    notes["prepared"] = run(accelerator.prepare(loader_of(fixed, shuffle=True, seed=None)), 2)
    warp = filmstrip.operations.CenterResizedCrop()
    for loader in (
        loader_of(data, sampler=Sampler(data)),
        loader_of(data, batch_transform=T.MixUp(num_classes=24)),
        loader_of(filmstrip.Dataset(archive), shape=16, warp_transform=warp),
    ):
        try:
            accelerator.prepare(loader)
        except filmstrip.ArgumentError as error:
            notes["refusals"].append(str(error))

    from filmstrip.integrations.accelerate import prepare

    def gathered(**options):
        loader = prepare(accelerator, loader_of(data, 5, seed=None, **options))
        return [
            [i for batch in loader for i in accelerator.gather_for_metrics(batch[1]).tolist()]
            for _ in range(2)
        ]

    torch.manual_seed(dist.get_rank())
    notes["gathered"] = {
        "in order": gathered(),
        "shuffle": gathered(shuffle=True),
        "Sampler": gathered(sampler=Sampler(data)),
        "random": gathered(sampler=torch.utils.data.SubsetRandomSampler(range(24))),
    }
    return notes


def main(archive, folder):
    data = indexed(archive)
    early = loader_of(data, sampler=Sampler(data))  # before there is a process group
    dist.init_process_group("gloo")
    notes = {"plain": plain_ranks(archive, early)}
    if find_spec("lightning"):
        notes["lightning"] = under_lightning(archive, folder)
    if find_spec("accelerate"):
        notes["accelerate"] = under_accelerate(archive)
    (folder / f"{dist.get_rank()}.json").write_text(json.dumps(notes))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
