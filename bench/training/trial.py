"""Train one detector on `Encoder`'s targets with its family's usual loss, and score it."""

import contextlib
import io
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_iou, complete_box_iou_loss

import anchorprep
from bench.training.network import Network
from bench.training.photos import Photos, xywh

PRESETS = ["yolov2", "yolov3", "yolov5", "retinanet"]
BATCH = 8
cross_entropy = partial(F.binary_cross_entropy_with_logits, reduction="none")


def trained_ap(file: Path, preset: str, config: anchorprep.Config, seed: int, steps: int) -> float:
    torch.set_num_threads(1)
    trial = Trial(torch.load(file, weights_only=False), preset, config)  # a file that this run wrote
    return trial.score(trial.train(seed, steps))


class Trial:
    def __init__(self, photos: Photos, preset: str, config: anchorprep.Config) -> None:
        self.photos, self.preset, self.encoder = photos, preset, anchorprep.Encoder(config)
        grids = [level.objectness.shape[1:] for level in self.encoder.dense(self.encoder.encode([[]]))]
        self.per_cell, self.slots = [grid[2] for grid in grids], torch.tensor([int(np.prod(grid)) for grid in grids])
        anchors = torch.from_numpy(self.encoder.anchors)
        self.centres, self.sides = (anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]
        self.cell = torch.tensor(config.strides).repeat_interleave(self.slots)[:, None]

    def decode(self, output: Tensor, slot: Tensor | slice) -> Tensor:
        """As `Encoder.decode`, but with gradients."""
        shift, growth = output[..., :2], output[..., 2:4].clamp(max=4).exp()
        if self.preset == "retinanet":
            shift = shift * self.sides[slot]
        elif self.preset == "yolov5":
            shift, growth = (2 * shift.sigmoid() - 1) * self.cell[slot], (2 * output[..., 2:4].sigmoid()) ** 2
        else:
            shift = (shift.sigmoid() - 0.5) * self.cell[slot]
        centre, half = self.centres[slot] + shift, self.sides[slot] * growth / 2
        return torch.cat([centre - half, centre + half], -1)

    def loss(self, output: Tensor, images: np.ndarray) -> Tensor:
        photos = self.photos
        targets = self.encoder.encode([photos.boxes[i] for i in images], [photos.classes[i] for i in images])
        at = torch.from_numpy(targets.image), torch.from_numpy(self.encoder.slots(targets))
        if self.preset == "retinanet":
            return self.focal_loss(output, targets, at)
        classes = F.one_hot(torch.from_numpy(targets.target_class).long(), photos.class_count).float()
        found, truth = output[at], torch.from_numpy(targets.box_xyxy[targets.box_row])
        naming = cross_entropy(found[:, 5:], classes)
        if self.preset == "yolov5":
            return self.yolov5_loss(output, targets, at, found, truth, naming)

        # Darknet's: a prediction that overlaps a real box by 0.7 is not taught as background.
        objects, values = torch.zeros(output.shape[:2]), torch.from_numpy(targets.values)
        objects[at] = 1
        predicted = self.decode(output.detach(), slice(None))
        overlap = [
            box_iou(boxes, torch.from_numpy(photos.boxes[i]).float()).amax(1) for boxes, i in zip(predicted, images)
        ]
        taught = (torch.stack(overlap) < 0.7) | (objects > 0)
        weight = 2 - (truth[:, 2:] - truth[:, :2]).prod(1, keepdim=True) / np.prod(photos.size)
        placing = cross_entropy(found[:, :2], values[:, :2])
        placing = placing + F.smooth_l1_loss(found[:, 2:4], values[:, 2:], beta=0.3, reduction="none")
        return (
            (cross_entropy(output[..., 4], objects) * taught).sum() + (weight * placing).sum() + naming.sum()
        ) / BATCH

    def focal_loss(self, output: Tensor, targets: anchorprep.Targets, at: tuple[Tensor, Tensor]) -> Tensor:
        """With α = 0.25 and γ = 2, and L1 on the boxes."""
        found, taught, scores = output[at], torch.ones(output.shape[:2]), output[..., 4:]
        hits = output[(*at, 4 + torch.from_numpy(targets.target_class).long())]
        taught[torch.from_numpy(targets.ignore_image), torch.from_numpy(targets.ignore_slots).long()] = 0
        background = (scores.sigmoid() ** 2 * F.softplus(scores) * taught[..., None]).sum()
        background = background - (hits.sigmoid() ** 2 * F.softplus(hits)).sum()
        foreground = ((-hits).sigmoid() ** 2 * F.softplus(-hits)).sum()
        placing = (found[:, :4] - torch.from_numpy(targets.values)).abs().sum()
        return (0.75 * background + 0.25 * foreground + placing) / max(len(found), 1)

    def yolov5_loss(
        self,
        output: Tensor,
        targets: anchorprep.Targets,
        at: tuple[Tensor, Tensor],
        found: Tensor,
        truth: Tensor,
        naming: Tensor,
    ) -> Tensor:
        """CIoU on the boxes, objectness against that, and a mean for each level."""
        (image, slot), level = at, torch.from_numpy(targets.level).long()
        miss, objects = complete_box_iou_loss(self.decode(found, slot), truth), torch.zeros(output.shape[:2])
        quality, order = (1 - miss.detach()).clamp(min=0).sort()
        objects[image[order], slot[order]] = quality
        balance = (torch.tensor([4, 1, 0.4]) / self.slots).repeat_interleave(self.slots)
        each = (0.05 * miss + 0.03 * naming.mean(1)) / level.bincount()[level]
        return each.sum() + (cross_entropy(output[..., 4], objects) * balance).sum() / BATCH

    def train(self, seed: int, steps: int) -> Network:
        torch.manual_seed(seed)
        photos, is_retinanet, random = self.photos, self.preset == "retinanet", np.random.default_rng(seed)
        outputs = (4 if is_retinanet else 5) + photos.class_count
        network = Network(self.encoder.config.strides, self.per_cell, outputs, shares_head=is_retinanet)
        network = network.to(memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
        peak_rate = 5e-3 if is_retinanet else 1e-2
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peak_rate, total_steps=steps, pct_start=0.15)
        epochs = steps * BATCH // photos.for_training + 1
        order = np.concatenate([random.permutation(photos.for_training) for _ in range(epochs)])
        for images in order[: steps * BATCH].reshape(steps, BATCH):
            optimiser.zero_grad()
            self.loss(network([level[images] for level in photos.features]), images).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 10)
            optimiser.step()
            schedule.step()
        return network.eval()

    @torch.no_grad()
    def detections(self, network: Network, image: int) -> list[dict]:
        photos = self.photos
        output = network([level[image : image + 1] for level in photos.features])[0]
        scores = output[:, 4:].sigmoid()
        if self.preset != "retinanet":
            scores = scores[:, :1] * (scores[:, 1:] if photos.class_count > 1 else 1)
        scores, best = scores.flatten().topk(min(1000, scores.numel()))
        slot, kind = best // photos.class_count, best % photos.class_count
        boxes = self.decode(output[slot], slot).clamp(min=0).minimum(torch.tensor(photos.size * 2))
        kept = batched_nms(boxes, scores, kind, 0.5)[:100]
        return [
            {"image_id": image - photos.for_training, "category_id": category, "bbox": xywh(xyxy), "score": score}
            for xyxy, score, category in zip(boxes[kept].tolist(), scores[kept].tolist(), kind[kept].tolist())
        ]

    def score(self, network: Network) -> float:
        """COCO's AP over IoU 0.5 to 0.95, in percent, on the photos that were not trained on."""
        unseen = range(self.photos.for_training, len(self.photos.boxes))
        found = [detection for image in unseen for detection in self.detections(network, image)]
        with contextlib.redirect_stdout(io.StringIO()):
            truth = COCO()
            truth.dataset = self.photos.coco(slice(unseen.start, None))
            truth.createIndex()
            evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
            evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"]
        return 100 * float(precision[precision > -1].mean())
