"""Train one detector from shards, and score it."""

import contextlib
import io
from functools import partial
from itertools import chain, count, islice

import numpy as np
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn

import anchorprep
from anchorprep.photos.resize import PAD_COLOUR
from bench.training.detectors import Torchvision, Yolo
from bench.training.photos import Splits, coco, xywh

BATCH = 8
BACKBONE_RATE = 2e-4  # of the ImageNet ResNet


def trained_ap(detector: str, shards: Splits, seed: int, steps: int) -> float:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    dataset = anchorprep.ShardDataset(shards.train)
    model = (Yolo if dataset.config.matches_by_shape else Torchvision)(detector, dataset)
    train(model.to(memory_format=torch.channels_last), dataset, seed, steps)
    return score(model.eval(), anchorprep.ShardDataset(shards.test))


def train(model: nn.Module, dataset: anchorprep.ShardDataset, seed: int, steps: int) -> None:
    backbone, rest = [], []
    for name, parameter in model.named_parameters():
        (backbone if ".body." in name else rest).append(parameter)
    optimiser = torch.optim.AdamW([{"params": backbone}, {"params": rest}], weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [BACKBONE_RATE, model.rate], steps, pct_start=0.1)
    options = {"shuffle": True, "drop_last": True, "flip": True, "augment": partial(cropped, model), "jobs": 1}
    epochs = (dataset.batches(min(BATCH, len(dataset)), seed=seed, epoch=epoch, **options) for epoch in count())
    for batch in islice(chain.from_iterable(epochs), steps):
        optimiser.zero_grad()
        model.loss(batch).backward()
        nn.utils.clip_grad_norm_(rest, 10)
        optimiser.step()
        schedule.step()


def cropped(model: nn.Module, pixels: np.ndarray, boxes: np.ndarray, labels: np.ndarray, random: np.random.Generator):
    """The loader stretches the crop back to the input."""
    height, width, _ = pixels.shape
    left, top, right, bottom = np.rint(model.window(random) * [width, height, width, height]).astype(int).tolist()
    margins = (0, 0, -left, right - width, -top, bottom - height)  # a negative one cuts
    return nn.functional.pad(torch.from_numpy(pixels), margins, value=PAD_COLOUR), boxes - [left, top] * 2, labels


@torch.no_grad()
def score(model: nn.Module, dataset: anchorprep.ShardDataset) -> float:
    """COCO's AP over IoU 0.5 to 0.95, in percent."""
    boxes, classes, detections = [], [], []
    for image, batch in enumerate(dataset.batches(1, jobs=1)):
        boxes.append(batch.targets.box_xyxy)
        classes.append(batch.targets.box_class)
        for xyxy, confidence, kind in zip(*(column.tolist() for column in model.detect(batch))):
            detections.append({"image_id": image, "category_id": kind, "bbox": xywh(xyxy), "score": confidence})
    if not detections:
        return 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = coco(boxes, classes, len(dataset.classes))
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return 100 * float(precision[precision > -1].mean())
