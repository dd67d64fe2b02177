"""The detectors that are trained. Each gives its loss on a batch, and its detections in one image."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign, batched_nms, box_iou
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool, LastLevelP6P7
from torchvision.transforms.functional import normalize

import anchorprep
from anchorprep import Batch
from anchorprep.photos.resize import PAD_COLOUR
from bench.training.darknet import Darknet
from bench.training.resnet import WIDTH, Pyramid, in_bfloat16

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
ONE_PERCENT = -4.6  # as a logit: where objectness starts
cross_entropy = partial(F.binary_cross_entropy_with_logits, reduction="none")


def images_of(batch: Batch) -> Tensor:
    return torch.from_numpy(batch.pixels).permute(0, 3, 1, 2) / 255


class ResNetLevels(nn.Module):
    def __init__(self, strides: list[int]) -> None:
        super().__init__()
        self.pyramid, self.channels = Pyramid(strides[0]), [WIDTH] * len(strides)
        self.mix = nn.ModuleList(Conv2dNormActivation(WIDTH, WIDTH) for _ in strides)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [mix(level) for mix, level in zip(self.mix, self.pyramid(normalize(x, **IMAGENET)).values())]


class Yolo(nn.Module):
    """`Encoder`'s targets with darknet's loss. `scale` stands in for darknet's `random=1`."""

    def __init__(self, detector: str, dataset: anchorprep.ShardDataset) -> None:
        super().__init__()
        self.encoder, self.class_count = dataset.encoder, len(dataset.classes)
        if detector.endswith(".cfg"):
            self.levels, self.rate, self.recipe = Darknet(detector), 3e-3, {"jitter": 0.15}
        else:
            self.levels, self.rate = ResNetLevels(dataset.config.strides), 5e-3
            self.recipe = {"jitter": 0.3, "scale": 0.3}
        self.heads = nn.ModuleList()
        for channels, (_, _, anchors) in zip(in_bfloat16(self.levels).channels, dataset.config.grids):
            self.heads.append(head := nn.Conv2d(channels, anchors * (5 + self.class_count), 1))
            nn.init.normal_(head.weight, std=0.01)
            nn.init.zeros_(head.bias).data[4 :: 5 + self.class_count] = ONE_PERCENT

    def forward(self, batch: Batch) -> Tensor:
        """(images, slots, 4 box values + objectness + classes)"""
        levels = (head(level).permute(0, 2, 3, 1) for head, level in zip(self.heads, self.levels(images_of(batch))))
        return torch.cat([level.reshape(len(level), -1, 5 + self.class_count) for level in levels], 1)

    def boxes(self, output: Tensor) -> Tensor:
        return self.encoder.decode(self.encoder.activate(output[..., :4].detach()).clamp(max=4))

    def loss(self, batch: Batch) -> Tensor:
        output, targets = self(batch), batch.targets
        at = torch.from_numpy(targets.image), torch.from_numpy(self.encoder.slots(targets))
        found, values, objects = output[at], torch.from_numpy(targets.values), torch.zeros(output.shape[:2])
        objects[at] = 1
        # A prediction that overlaps a real box by 0.7 is not taught as background.
        pairs = zip(self.boxes(output), map(torch.from_numpy, batch.boxes))
        is_near = torch.stack([(box_iou(predicted, real) >= 0.7).any(1) for predicted, real in pairs])
        objectness = cross_entropy(output[..., 4], objects) * (~is_near | (objects > 0))

        truth = torch.from_numpy(targets.box_xyxy[targets.box_row])
        weight = 2 - (truth[:, 2:] - truth[:, :2]).prod(1, keepdim=True) / np.prod(batch.size)
        centre = cross_entropy(found[:, :2], values[:, :2])
        size = F.smooth_l1_loss(found[:, 2:4], values[:, 2:], beta=0.3, reduction="none")
        classes = F.one_hot(torch.from_numpy(targets.target_class).long(), self.class_count).float()
        total = objectness.sum() + (weight * (centre + size)).sum() + cross_entropy(found[:, 5:], classes).sum()
        return total / len(output)

    def detect(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        (output,) = self(batch)
        scores = output[:, 4:5].sigmoid() * (output[:, 5:].sigmoid() if self.class_count > 1 else 1)
        scores, best = scores.flatten().topk(min(1000, scores.numel()))
        slot, kind = best // self.class_count, best % self.class_count
        boxes = self.boxes(output)[slot].clamp(min=0).minimum(torch.tensor(batch.size * 2))
        kept = batched_nms(boxes, scores, kind, 0.5)[:100]
        return boxes[kept], scores[kept], kind[kept]


def shrunk(pixels: np.ndarray, boxes: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> tuple:
    """detectron2's scales of 0.8 to 1, which `scale` cannot give. The loader fits the padded pixels to the input."""
    below, right = np.rint(np.multiply(pixels.shape[:2], 1 / random.uniform(0.8, 1) - 1)).astype(int)
    return np.pad(pixels, ((0, below), (0, right), (0, 0)), constant_values=PAD_COLOUR), boxes, labels


class Torchvision(nn.Module):
    """torchvision's own RetinaNet or Faster R-CNN, with its own matcher and losses."""

    rate = 2e-3

    def __init__(self, detector: str, dataset: anchorprep.ShardDataset) -> None:
        super().__init__()
        self.recipe = {"augment": shrunk}
        levels, classes = dataset.config.levels, len(dataset.classes) + 1
        anchors = AnchorGenerator(tuple(level.sizes for level in levels), tuple(level.ratios for level in levels))
        sizes = {"min_size": min(dataset.size), "max_size": max(dataset.size)}
        if detector == "retinanet":
            pyramid = in_bfloat16(Pyramid(8, LastLevelP6P7(WIDTH, WIDTH)))
            self.model = detection.RetinaNet(
                pyramid, classes, anchor_generator=anchors, detections_per_img=100, **sizes
            )
            for layer in in_bfloat16(self.model.head).modules():
                if isinstance(layer, nn.Conv2d) and layer.out_channels == WIDTH:
                    nn.init.kaiming_normal_(layer.weight)  # the stock spread suits 256 channels and a long schedule
        else:  # fewer proposals than the stock 2,000, in step with the smaller input
            self.model = detection.FasterRCNN(
                in_bfloat16(Pyramid(4, LastLevelMaxPool())),
                rpn_anchor_generator=anchors,
                **{f"rpn_{when}_nms_top_n_{mode}": 400 for when in ("pre", "post") for mode in ("train", "test")},
                box_roi_pool=MultiScaleRoIAlign(list("0123"), 5, 1),
                box_head=TwoMLPHead(WIDTH * 25, 256),
                box_predictor=FastRCNNPredictor(256, classes),
                box_batch_size_per_image=96,
                **sizes,
            )
            in_bfloat16(self.model.rpn.head)

    def loss(self, batch: Batch) -> Tensor:
        tensors = batch.to("cpu")
        labels = [{"boxes": own, "labels": kinds + 1} for own, kinds in zip(tensors.boxes, tensors.classes)]
        return sum(self.model(list(images_of(batch)), labels).values())

    def detect(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        (found,) = self.model(list(images_of(batch)))
        return found["boxes"], found["scores"], found["labels"] - 1
