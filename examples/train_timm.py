"""Trains one of timm's models as its train.py does, with RandAugment, MixUp and erasing.

python examples/train_timm.py FOLDER  # which holds train.arrow and val.arrow
"""

import argparse

import timm
import torch
from timm.data import FastCollateMixup
from timm.loss import SoftTargetCrossEntropy

from filmstrip.integrations.timm import create_dataset, create_loader  # and not from timm.data


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    shared = {"input_size": options.size, "batch_size": options.batch_size, "device": device}
    train, val = (create_dataset("", options.folder, split) for split in ("train", "validation"))
    mixup = FastCollateMixup(mixup_alpha=0.2, cutmix_alpha=1.0, num_classes=len(train.classes))
    augment = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    train_loader = create_loader(train, is_training=True, collate_fn=mixup, **augment, **shared)
    val_loader = create_loader(val, **shared)
    model = timm.create_model(options.model, num_classes=len(train.classes)).to(device)
    optimizer, criterion = torch.optim.AdamW(model.parameters()), SoftTargetCrossEntropy()

    for epoch in range(options.epochs):
        train_loader.mixup_enabled = epoch < options.epochs - 1
        for images, targets in train_loader:
            criterion(model(images), targets).backward()
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        return torch.cat(
            [model.eval()(images).argmax(1) == labels for images, labels in val_loader]
        )


if __name__ == "__main__":
    print(f"accuracy {main().float().mean():.3f}")
