"""Draw synthetic images, run `kmeans` and `encode`, train a tiny YOLO from the shards alone, and score it.

Needs PyTorch, and about a minute on two CPU cores.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapes import CLASSES, draw_set
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss
from torchvision.ops import nms

import anchorprep

EPOCHS, BATCH, SIZES = 14, 32, [96, 128, 160]
DETECTOR = """
size: [128, 128]
resize: letterbox
levels:
  - {stride: 8, anchors: [[10, 14], [23, 27]]}
  - {stride: 16, anchors: [[37, 58], [81, 82]]}
"""


class TinyYolo(nn.Module):
    def __init__(self, anchors: int) -> None:
        super().__init__()

        def block(before: int, after: int, stride: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.LeakyReLU(0.1))

        self.fine = nn.Sequential(block(3, 16, 2), block(16, 32, 2), block(32, 64, 2), block(64, 64, 1))
        self.coarse = nn.Sequential(block(64, 64, 2), block(64, 64, 1))
        self.heads = nn.ModuleList(nn.Conv2d(64, anchors * (5 + len(CLASSES)), 1) for _ in range(2))

    def forward(self, pixels: np.ndarray) -> list[torch.Tensor]:
        """Per level: (images, rows, columns, anchors, tx ty tw th + objectness + classes)."""
        fine = self.fine(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
        coarse = self.coarse(fine)
        features = (fine + nn.functional.interpolate(coarse, scale_factor=2), coarse)
        outputs = (head(feature).permute(0, 2, 3, 1) for head, feature in zip(self.heads, features))
        return [output.unflatten(3, (-1, 5 + len(CLASSES))) for output in outputs]


def loss(output: torch.Tensor, level: tuple[np.ndarray, ...], encoder: anchorprep.Encoder) -> torch.Tensor:
    objectness, classes, box, ignore = map(torch.from_numpy, level)
    positive = objectness > 0
    found = encoder.activate(output[positive])  # targets are in the activated form
    return (
        binary_cross_entropy_with_logits(output[..., 4][~ignore], objectness[~ignore], reduction="sum")
        + 2 * smooth_l1_loss(found[:, :4], box[positive], beta=0.1, reduction="sum")
        + cross_entropy(found[:, 5:], classes[positive], reduction="sum")
    ) / len(output)


def train(dataset: anchorprep.ShardDataset) -> TinyYolo:
    model, encoder = TinyYolo(anchors=dataset.config.grids[0][2]), dataset.encoder
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=EPOCHS * len(dataset.batches(BATCH)))
    for epoch in range(EPOCHS):
        for batch in dataset.batches(BATCH, shuffle=True, epoch=epoch, sizes=SIZES, flip=True):
            levels = zip(model(batch.pixels), encoder.dense(batch.targets))
            total = sum(loss(output, level, encoder) for output, level in levels)
            optimiser.zero_grad()
            total.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {total.item():.2f}")
    return model.eval()


@torch.no_grad()
def detect(model: TinyYolo, dataset: anchorprep.ShardDataset, index: int) -> list[dict]:
    """COCO's detections, in the pixels of the source image."""
    row, encoder = dataset[index], dataset.encoder
    output = torch.cat([level.flatten(0, 3) for level in model(row["pixels"][None])])  # in the order of slots
    boxes = encoder.decode(encoder.activate(output[:, :4]))
    score, kind = (output[:, 4:5].sigmoid() * output[:, 5:].softmax(1)).max(1)
    best = nms(boxes, score, 0.5)[:30]
    corners = (boxes[best].numpy().reshape(-1, 2, 2) - (row["pad_x"], row["pad_y"])) / (row["scale_x"], row["scale_y"])
    return [
        {"image_id": index, "category_id": int(kind[slot]), "bbox": [*low, *(high - low)], "score": float(score[slot])}
        for slot, (low, high) in zip(best, corners)
    ]


def main(root: Path) -> None:
    def command(*arguments: object) -> None:
        subprocess.run([sys.executable, "-m", "anchorprep", *map(str, arguments)], check=True)

    torch.manual_seed(0)
    seen, unseen = draw_set(root / "train", 2000, seed=0), draw_set(root / "test", 300, seed=1)
    (root / "detector.yaml").write_text(DETECTOR)
    command("kmeans", seen, "-c", root / "detector.yaml", "-o", root / "anchors.yaml")
    for source in (seen, unseen):
        command("encode", source, "-c", root / "anchors.yaml", "--with-images", "-o", source.parent / "shards")

    model, samples = (
        train(anchorprep.ShardDataset(root / "train/shards")),
        anchorprep.ShardDataset(root / "test/shards"),
    )
    truth = COCO(unseen)
    detections = [found for index in range(len(samples)) for found in detect(model, samples, index)]
    evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    print(f"On {len(samples)} unseen images: AP50 {evaluation.stats[1]:.3f}, AP {evaluation.stats[0]:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
