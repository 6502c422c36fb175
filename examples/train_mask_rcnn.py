"""Trains torchvision's Mask R-CNN, maps its predictions back to the files, and scores them.

filmstrip build val2017/ val.arrow --coco instances_val2017.json --exif ignore
python examples/train_mask_rcnn.py val.arrow instances_val2017.json --steps 100

It trains and scores on the same archive. With --ground-truth, the loader's own boxes and masks
take the place of the predictions, which checks the way back.
"""

import argparse
import itertools

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms import v2

import filmstrip

TARGET = {"boxes": "boxes", "labels": "box_classes", "masks": "instance_masks"}
COLUMNS = {"images": "image", "ids": "image_id", "homographies": "homography", **TARGET}
# The homography counts from the first pixel's centre. Boxes and PIL count from its corner.
TO_CORNER = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


def targets_of(batch):
    columns = (batch[key] for key in TARGET)
    return [dict(zip(TARGET, each, strict=True)) for each in zip(*columns, strict=True)]


def to_source(found, homography, entry):
    """One image's detections, as COCO results in the pixels of its file."""
    outward = TO_CORNER @ homography.cpu().numpy() @ np.linalg.inv(TO_CORNER)
    inward, size = np.linalg.inv(outward)[:2].ravel(), (entry["width"], entry["height"])
    scores = found.get("scores", torch.ones(len(found["boxes"])))
    for box, label, mask, score in zip(*(found[key].cpu() for key in TARGET), scores, strict=True):
        corners = box.view(2, 2).numpy() @ outward[:2, :2].T + outward[:2, 2]
        mask = Image.fromarray(mask.float().reshape(mask.shape[-2:]).numpy())
        mask = mask.transform(size, Image.Transform.AFFINE, inward, Image.Resampling.BILINEAR)
        yield {
            "image_id": entry["id"],
            "category_id": int(label),
            "score": float(score),
            "bbox": [*corners.min(0), *np.ptp(corners, axis=0)],
            "segmentation": rle.encode(np.asfortranarray(np.asarray(mask) > 0.5)),
        }


def score(truth, results, kind):
    if not results:
        return 0.0
    evaluation = COCOeval(truth, truth.loadRes([dict(each) for each in results]), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def train(model, data, options):
    steps = [v2.RandomHorizontalFlip(), data.transform, v2.SanitizeBoundingBoxes()]
    loader = filmstrip.DataLoader(
        data.with_transform(v2.Compose(steps)), batch_size=2, shuffle=True
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.002, momentum=0.9)
    for batch in itertools.islice(
        itertools.chain.from_iterable(itertools.repeat(loader)), options.steps
    ):
        sum(model(list(batch["images"]), targets_of(batch)).values()).backward()
        optimizer.step()
        optimizer.zero_grad()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive")
    parser.add_argument("annotations")
    parser.add_argument("--size", type=int, default=800)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--backbone", default="resnet50")
    parser.add_argument("--proposals", type=int, default=512, help="for each image")
    parser.add_argument("--ground-truth", action="store_true")
    options = parser.parse_args(arguments)

    truth, size, count = COCO(options.annotations), options.size, options.proposals
    to_floats = v2.ToImage(), v2.ToDtype(torch.float32, scale=True)
    data = filmstrip.Dataset(
        options.archive, v2.Compose([v2.Resize((size, size)), *to_floats]), columns=COLUMNS
    )
    if not options.ground_truth:
        backbone = resnet_fpn_backbone(
            backbone_name=options.backbone,
            weights=None,
            norm_layer=torch.nn.BatchNorm2d,
            trainable_layers=5,
        )
        limits = {"rpn_post_nms_top_n_test": count, "box_batch_size_per_image": count}
        model = MaskRCNN(backbone, max(truth.cats) + 1, min_size=size, max_size=size, **limits)
        train(model.to("cuda" if torch.cuda.is_available() else "cpu"), data, options)

    results = []
    for batch in filmstrip.DataLoader(data, batch_size=4):
        with torch.no_grad():
            found = (
                targets_of(batch) if options.ground_truth else model.eval()(list(batch["images"]))
            )
        for each in zip(
            found, batch["homographies"], truth.loadImgs(batch["ids"].tolist()), strict=True
        ):
            results += to_source(*each)
    return {kind: score(truth, results, kind) for kind in ("bbox", "segm")}


if __name__ == "__main__":
    print(main())
