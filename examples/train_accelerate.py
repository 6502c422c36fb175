"""Trains a small network under Accelerate, with gradient accumulation and exact evaluation.

accelerate launch examples/train_accelerate.py train.arrow val.arrow
"""

import argparse

import torch
from accelerate import Accelerator
from torch import nn

import filmstrip
from filmstrip import recipes
from filmstrip.integrations.accelerate import prepare


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)

    accelerator, size = Accelerator(gradient_accumulation_steps=2), options.size
    train = filmstrip.Dataset(options.train, recipes.torchvision_v1(size))
    val = filmstrip.Dataset(options.val, recipes.evaluation(size, size * 8 // 7))
    train_loader = prepare(
        accelerator, filmstrip.DataLoader(train, batch_size=options.batch_size, shuffle=True)
    )
    val_loader = prepare(accelerator, filmstrip.DataLoader(val, batch_size=options.batch_size))
    layers = nn.Conv2d(3, 32, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(32, len(train.classes)))
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 0.01))

    for _ in range(options.epochs):
        for images, labels in train_loader:
            with accelerator.accumulate(model):
                accelerator.backward(nn.functional.cross_entropy(model(images), labels))
                optimizer.step()
                optimizer.zero_grad()
    with torch.no_grad():
        right = torch.cat(
            [
                accelerator.gather_for_metrics(model(images).argmax(1) == labels)
                for images, labels in val_loader
            ]
        )
    accelerator.print(f"{right.sum()} of {len(right)} right")
    return right


if __name__ == "__main__":
    main()
