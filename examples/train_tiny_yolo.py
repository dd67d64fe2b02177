"""Draw synthetic images, run `kmeans` and `encode`, train a tiny YOLO from the shards, and score unseen images.

Needs PyTorch, and about a minute on two CPU cores.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

import anchorprep

CLASSES = ["rectangle", "ellipse", "triangle"]
WIDTH, HEIGHT, EPOCHS = 200, 150, 14
DETECTOR = """
size: [128, 128]
resize: letterbox
levels:
  - {stride: 8, anchors: [[10, 14], [23, 27]]}
  - {stride: 16, anchors: [[37, 58], [81, 82]]}
"""


def draw_set(folder: Path, count: int, seed: int) -> Path:
    """Images of shapes on noise, and their COCO file."""
    random, images, boxes = np.random.default_rng(seed), [], []
    folder.mkdir()
    for number in range(count):
        image = Image.fromarray(random.integers(0, 70, (HEIGHT, WIDTH, 3), np.uint8))
        pen = ImageDraw.Draw(image)
        for w, h in sorted(random.integers(18, 80, (random.integers(1, 4), 2)).tolist(), key=np.prod, reverse=True):
            x, y, kind = random.integers([WIDTH - w, HEIGHT - h, len(CLASSES)]).tolist()
            colour, right, bottom = tuple(random.integers(90, 256, 3).tolist()), x + w - 1, y + h - 1
            if CLASSES[kind] == "triangle":
                pen.polygon([x, bottom, right, bottom, x + w // 2, y], colour)
            else:
                getattr(pen, CLASSES[kind])([x, y, right, bottom], colour)
            box = {"image_id": number, "category_id": kind, "bbox": [x, y, w, h], "area": w * h, "iscrowd": 0}
            boxes.append({"id": len(boxes) + 1} | box)
        image.save(folder / f"{number}.bmp")
        images.append({"id": number, "file_name": f"{number}.bmp", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return folder / "coco.json"


class Samples(anchorprep.ShardDataset):
    """Each row's dense targets, with its pixels."""

    def __getitem__(self, index: int):
        row = super().__getitem__(index)
        pixels = self.transform(Image.open(Path(self.folder).parent / row["file_name"]), index)
        return torch.from_numpy(pixels).permute(2, 0, 1) / 255, row["levels"]


class TinyYolo(nn.Module):
    def __init__(self, anchors: int) -> None:
        super().__init__()

        def block(before: int, after: int, stride: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.LeakyReLU(0.1))

        self.fine = nn.Sequential(block(3, 16, 2), block(16, 32, 2), block(32, 64, 2), block(64, 64, 1))
        self.coarse = nn.Sequential(block(64, 64, 2), block(64, 64, 1))
        self.heads = nn.ModuleList(nn.Conv2d(64, anchors * (5 + len(CLASSES)), 1) for _ in range(2))

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        """Per level: (images, rows, columns, anchors, tx ty tw th + objectness + classes)."""
        fine = self.fine(pixels)
        coarse = self.coarse(fine)
        features = (fine + nn.functional.interpolate(coarse, scale_factor=2), coarse)
        outputs = (head(feature).permute(0, 2, 3, 1) for head, feature in zip(self.heads, features))
        return [output.unflatten(3, (-1, 5 + len(CLASSES))) for output in outputs]


def loss(output: torch.Tensor, level) -> torch.Tensor:
    positive, taught = level.objectness > 0, ~level.ignore
    found = output[positive]
    box = torch.cat([found[:, :2].sigmoid(), found[:, 2:4]], dim=1)  # targets are in the activated form
    return (
        binary_cross_entropy_with_logits(output[..., 4][taught], level.objectness[taught], reduction="sum")
        + 2 * smooth_l1_loss(box, level.box[positive], beta=0.1, reduction="sum")
        + cross_entropy(found[:, 5:], level.classes[positive], reduction="sum")
    ) / len(output)


def train(samples: Samples) -> TinyYolo:
    loader = torch.utils.data.DataLoader(samples, batch_size=32, shuffle=True, num_workers=1)
    model = TinyYolo(anchors=samples.config.grids[0][2])
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=EPOCHS * len(loader))
    for epoch in range(EPOCHS):
        for pixels, levels in loader:
            total = sum(map(loss, model(pixels), levels))
            optimiser.zero_grad()
            total.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {total.item():.2f}")
    return model.eval()


@torch.no_grad()
def detect(model: TinyYolo, samples: Samples, index: int) -> list[dict]:
    output = torch.cat([level.flatten(0, 3) for level in model(samples[index][0][None])])  # in the order of slots
    boxes = samples.encoder.decode(samples.encoder.activate(output[:, :4].numpy()))
    score, kind = (output[:, 4:5].sigmoid() * output[:, 5:].softmax(1)).max(1)
    best = score.argsort(descending=True)[:30].numpy()
    best = best[~np.tril(anchorprep.box_iou(boxes[best], boxes[best]) > 0.5, -1).any(axis=1)]  # fast NMS
    row = samples.batch([index]).images
    corners = (boxes[best].reshape(-1, 2, 2) - np.c_[row["pad_x"], row["pad_y"]]) / np.c_[
        row["scale_x"], row["scale_y"]
    ]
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
        command("encode", source, "-c", root / "anchors.yaml", "-o", source.parent / "shards")

    model, samples = train(Samples(root / "train/shards", dense=True)), Samples(root / "test/shards", dense=True)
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
