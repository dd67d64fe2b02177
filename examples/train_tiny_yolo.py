"""Fit anchors, write shards, train a tiny YOLO from them, score it on a second split, and predict on a photo.

    python examples/train_tiny_yolo.py                                        # draws its own photos
    python examples/train_tiny_yolo.py train.json val.json --images photos --size 320x256 --epochs 60

It needs PyTorch and torchvision. The first form takes about a minute on two CPU cores.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from shapes import draw_set
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, interpolate
from torchvision.ops import batched_nms, box_iou, complete_box_iou_loss

import anchorprep

BATCH = 16
RECIPES = {
    "flips": {"flip": True},
    "darknet": {"flip": True, "jitter": 0.15, "hsv": (0.015, 0.3, 0.3)},
    "yolov5": {"flip": True, "mosaic": 1.0, "scale": 0.5, "translate": 0.1, "hsv": (0.015, 0.7, 0.4)},
}
WAIVER_IOU = 0.5  # a prediction that overlaps a real box so well is not taught as background
ONE_PERCENT = -4.6  # as a logit: where objectness starts


class TinyYolo(nn.Module):
    """It has the levels of the `yolov3-tiny` preset, at strides 16 and 32."""

    def __init__(self, config: anchorprep.Config) -> None:
        super().__init__()

        def block(before: int, after: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.SiLU())

        self.fine = nn.Sequential(block(3, 16, 2), block(16, 32, 2), block(32, 64, 2), block(64, 96, 2), block(96, 96))
        self.coarse, self.mix = nn.Sequential(block(96, 96, 2), block(96, 96)), block(96, 96)
        self.values = 5 + len(config.classes)  # tx, ty, tw, th, objectness and the classes
        self.heads = nn.ModuleList(nn.Conv2d(96, anchors * self.values, 1) for _, _, anchors in config.grids)
        for head in self.heads:
            head.bias.data[4 :: self.values] = ONE_PERCENT

    def forward(self, pixels: Tensor) -> Tensor:
        """(images, slots, values). Slots run by level, row, column and anchor, as anchorprep's do."""
        fine = self.fine(pixels.permute(0, 3, 1, 2) / 255)
        coarse = self.coarse(fine)
        features = self.mix(fine + interpolate(coarse, scale_factor=2)), coarse
        levels = (head(feature).permute(0, 2, 3, 1) for head, feature in zip(self.heads, features))
        return torch.cat([level.reshape(len(pixels), -1, self.values) for level in levels], dim=1)


def predicted_boxes(output: Tensor, encoder: anchorprep.Encoder) -> Tensor:
    return encoder.decode(encoder.activate(output[..., :4]).clamp(max=4))  # the limit keeps exp() finite


def loss(output: Tensor, batch: anchorprep.Batch) -> Tensor:
    targets, boxes = batch.targets, predicted_boxes(output, batch.encoder)
    at_targets = targets.image, batch.encoder.slots(targets)
    is_object = torch.zeros_like(output[..., 4], dtype=torch.bool)
    is_object[at_targets] = True

    is_near = torch.stack([(box_iou(own, real) > WAIVER_IOU).any(1) for own, real in zip(boxes.detach(), batch.boxes)])
    is_ignored = torch.cat([level.ignore.flatten(1) for level in batch.encoder.dense(targets)], dim=1)  # as in crowds
    is_taught = is_object | ~(is_near | is_ignored)
    return (
        binary_cross_entropy_with_logits(output[..., 4][is_taught], is_object[is_taught].float(), reduction="sum")
        + 3 * complete_box_iou_loss(boxes[at_targets], targets.box_xyxy[targets.box_row], reduction="sum")
        + cross_entropy(output[at_targets][:, 5:], targets.target_class, reduction="sum")
    ) / len(output)


def train(dataset: anchorprep.ShardDataset, recipe: str, epochs: int, device: str) -> TinyYolo:
    model, loader = TinyYolo(dataset.config).to(device), dataset.batches(BATCH, shuffle=True, **RECIPES[recipe])
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        for batch in loader:  # each pass is the next epoch
            batch = batch.to(device)
            total = loss(model(batch.pixels), batch)
            optimiser.zero_grad()
            total.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {total.item():.2f}")
    return model.eval()


@torch.no_grad()
def detect(model: TinyYolo, batch: anchorprep.Batch) -> list[tuple]:
    """For each image: its boxes in the photo's pixels, their scores and their classes."""
    output, found = model(batch.pixels), []
    for image, (own, boxes) in enumerate(zip(output, predicted_boxes(output, batch.encoder))):
        scores, classes = (own[:, 4:5].sigmoid() * own[:, 5:].softmax(1)).max(1)
        kept = batched_nms(boxes, scores, classes, 0.5)[:100]
        found.append((batch.to_source(boxes[kept], image), scores[kept], classes[kept]))
    return found


def main(options: argparse.Namespace, folder: Path) -> None:
    torch.manual_seed(options.seed)
    sources = options.sources or draw_set(folder, options.drawn)
    train_set, val_set = (anchorprep.read(source, images=options.images) for source in sources)

    config = anchorprep.fit(train_set, anchorprep.load_config("yolov3-tiny", size=options.size, resize="letterbox"))
    anchorprep.save_config(config, folder / "anchors.yaml")  # keep this with the model's weights
    anchorprep.write_shards(train_set, config, folder / "train", with_images=True, overwrite=True)
    anchorprep.write_shards(val_set, config, folder / "val", with_images=True, overwrite=True)
    model = train(anchorprep.ShardDataset(folder / "train"), options.recipe, options.epochs, options.device)

    val, detections = anchorprep.ShardDataset(folder / "val"), {}
    for batch in val.batches(BATCH):
        detections.update(zip(batch.index, detect(model, batch.to(options.device))))
    score = val.evaluate(detections)
    print(f"On {len(val)} other images: AP {score.ap:.3f}, AP50 {score.ap50:.3f}")

    # Predicting takes the config alone, and no shards.
    photo, encoder = options.predict or val_set.photo_paths()[0], anchorprep.Encoder(folder / "anchors.yaml")
    ((boxes, scores, classes),) = detect(model, encoder.prepare([photo]).to(options.device))
    print(f"The best detections in {photo}:")
    for box, confidence, kind in zip(boxes[:3].round().tolist(), scores.tolist(), classes.tolist()):
        print(f"  {config.classes[kind]} at {box}, with a score of {confidence:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", metavar="TRAIN VAL", help="the two splits' annotations")
    parser.add_argument("--images", help="the folder of photos, if it is not near the annotations")
    parser.add_argument("--size", default="128", help="the network's input, in multiples of 32")
    parser.add_argument("--recipe", choices=RECIPES, default="darknet")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--drawn", type=int, default=1600, help="how many photos to draw, without sources")
    parser.add_argument("--predict", metavar="PHOTO", help="by default the first of the second split")
    parser.add_argument("--folder", help="keep the config and the shards here")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    if len(arguments.sources) not in (0, 2):
        parser.error("give the annotations of both splits, or of neither")
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments, Path(arguments.folder or scratch))
