"""Trains a small ResNet with Hugging Face's Trainer, and resumes if it finds a checkpoint.

python examples/train_transformers.py train.arrow val.arrow --output runs/resnet
"""

import argparse
from pathlib import Path

from transformers import ResNetConfig, ResNetForImageClassification, TrainingArguments, set_seed

import filmstrip
from filmstrip import recipes
from filmstrip.integrations.transformers import Trainer

COLUMNS = {"pixel_values": "image", "labels": "label"}


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(1) == prediction.label_ids).mean()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)

    size = options.size
    train = filmstrip.Dataset(options.train, recipes.torchvision_v1(size), columns=COLUMNS)
    val = filmstrip.Dataset(options.val, recipes.evaluation(size, size * 8 // 7), columns=COLUMNS)
    set_seed(0)
    config = ResNetConfig(hidden_sizes=[64, 128], depths=[1, 1], num_labels=len(train.classes))
    settings = TrainingArguments(
        options.output,
        num_train_epochs=options.epochs,
        per_device_train_batch_size=options.batch_size,
        learning_rate=1e-3,
        save_strategy="epoch",
        report_to="none",
    )
    trainer = Trainer(
        ResNetForImageClassification(config),
        settings,
        train_dataset=train,
        eval_dataset=val,
        compute_metrics=accuracy,
    )
    trainer.train(resume_from_checkpoint=any(options.output.glob("checkpoint-*")))
    return trainer.evaluate()


if __name__ == "__main__":
    print(main())
