"""Train one detector from shards, and score it."""

from itertools import chain, islice, repeat

import torch
from torch import nn

import anchorprep
from bench.training.detectors import Torchvision, Yolo
from bench.training.photos import Splits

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
    options = {"shuffle": True, "drop_last": True, "flip": True, "jobs": 1} | model.recipe
    loader = dataset.batches(min(BATCH, len(dataset)), seed=seed, **options)
    for batch in islice(chain.from_iterable(repeat(loader)), steps):
        optimiser.zero_grad()
        model.loss(batch).backward()
        nn.utils.clip_grad_norm_(rest, 10)
        optimiser.step()
        schedule.step()


@torch.no_grad()
def score(model: nn.Module, dataset: anchorprep.ShardDataset) -> float:
    """COCO's AP over IoU 0.5 to 0.95, in percent."""
    detections = {}
    for batch in dataset.batches(1, jobs=1):
        boxes, scores, classes = model.detect(batch)
        detections[batch.index[0]] = batch.to_source(boxes, 0), scores, classes
    return 100 * dataset.evaluate(detections).ap
