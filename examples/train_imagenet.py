"""Trains a ResNet from archives, with DDP, mixed precision, exact validation and resuming.

    torchrun --nproc-per-node 8 examples/train_imagenet.py train.arrow val.arrow

Plain `python` runs it on one device. Run it again to go on from the checkpoint, on any number of
ranks that divides the batch size.
"""

import argparse
import math
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

import filmstrip
from filmstrip import recipes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="the training archive")
    parser.add_argument("val", help="the validation archive")
    parser.add_argument("--model", default="resnet50", help="one of torchvision's")
    parser.add_argument("--size", type=int, default=224, help="of the crops")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256, help="over all ranks")
    parser.add_argument("--lr", type=float, default=0.1, help="at the start of the cosine")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--save-every", type=int, default=1000, help="steps")
    parser.add_argument("--stop-at", type=int, help="save and stop after this step")
    return parser.parse_args()


def make_loaders(args: argparse.Namespace, ranks: int, device: torch.device):
    if args.batch_size % ranks:
        raise SystemExit(f"--batch-size {args.batch_size} is not a multiple of {ranks} ranks")
    train = filmstrip.Dataset(args.train, recipes.torchvision_v1(args.size))
    val = filmstrip.Dataset(args.val, recipes.evaluation(args.size, args.size * 8 // 7))
    options = {
        "batch_size": args.batch_size // ranks,
        "device": device,
        "memory_format": torch.channels_last,
        "seed": 0,  # the same on every rank, so that any number of ranks draws the same crops
    }
    whole_batches = filmstrip.Sampler(train, drop_last=True)
    each_image_once = filmstrip.Sampler(val, shuffle=False, pad=False)
    return (
        filmstrip.DataLoader(train, sampler=whole_batches, drop_last=True, **options),
        filmstrip.DataLoader(val, sampler=each_image_once, **options),
    )


@torch.no_grad()
def validate(model: torch.nn.Module, loader: filmstrip.DataLoader, device: torch.device) -> str:
    """Takes the model without DDP, which would wait for ever for a rank with a batch fewer."""
    model.eval()
    for statistics in model.buffers() if dist.is_initialized() else ():
        dist.broadcast(statistics, 0)
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for images, labels in loader:
        with torch.autocast(device.type):
            counts[0] += (model(images).argmax(1) == labels).sum()
        counts[1] += len(labels)
    if dist.is_initialized():
        dist.all_reduce(counts)
    model.train()
    right, seen = counts.tolist()
    return f"top-1 {right / seen:.2%} of {seen} images"


def save(parts: dict, path: Path) -> None:
    """By way of another name, so that a kill cannot leave half a checkpoint."""
    partial = path.with_name(path.name + ".partial")
    torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
    partial.replace(path)


def train(args: argparse.Namespace, rank: int, ranks: int, device: torch.device) -> None:
    loader, val_loader = make_loaders(args, ranks, device)
    torch.manual_seed(0)
    model = torchvision.models.get_model(args.model, num_classes=len(loader.dataset.classes))
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-4)
    scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    parts |= {"scaler": scaler} if scaler.is_enabled() else {}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint, map_location="cpu").items():
            if name in parts:
                parts[name].load_state_dict(state)
    parallel = DistributedDataParallel(model) if dist.is_initialized() else model

    step = loader.state_dict()["iteration"]
    for epoch in range(step // len(loader), args.epochs):
        for images, labels in loader:  # the sampler advances its own epoch
            progress = step / (args.epochs * len(loader))
            optimizer.param_groups[0]["lr"] = args.lr * (1 + math.cos(math.pi * progress)) / 2
            with torch.autocast(device.type):
                loss = cross_entropy(parallel(images), labels)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            step += 1
            due = step % args.save_every == 0 or step % len(loader) == 0 or step == args.stop_at
            if due and rank == 0:
                save(parts, args.checkpoint)
            if step == args.stop_at:
                return
        accuracy, stats = validate(model, val_loader, device), loader.stats()
        if rank == 0:
            waited = stats["wait_seconds"] / stats["total_seconds"]
            print(
                f"epoch {epoch}, step {step}: {accuracy}; waited for data {waited:.0%} of the time"
            )


def main() -> None:
    args = parse_arguments()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "RANK" not in os.environ:
        return train(args, 0, 1, device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(args, dist.get_rank(), dist.get_world_size(), device)
    return dist.destroy_process_group()


if __name__ == "__main__":
    main()
