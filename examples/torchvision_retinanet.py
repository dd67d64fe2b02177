"""Train torchvision's own RetinaNet from shards, with fitted anchors, and score it on a second split.

    python examples/torchvision_retinanet.py                                  # draws its own photos
    python examples/torchvision_retinanet.py train.json val.json --images photos --size 640x480 --epochs 12

It needs PyTorch and torchvision. The backbone starts from nothing here; give it pretrained weights for real work.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from shapes import draw_set
from torch import Tensor, nn
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

import anchorprep

BATCH = 8
# RetinaNet has no class for the background. Faster R-CNN and the SSDs keep 0 for it, so for them make this 1.
FIRST_LABEL = 0


def build_model(config: anchorprep.Config) -> RetinaNet:
    """A checkpoint holds no anchors, so build the model in the same way before you load one."""
    layers = {"returned_layers": [2, 3, 4], "extra_blocks": LastLevelP6P7(256, 256), "trainable_layers": 5}
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d, **layers)
    anchors = AnchorGenerator([level.sizes for level in config.levels], [level.ratios for level in config.levels])
    model = RetinaNet(backbone, FIRST_LABEL + len(config.classes), anchor_generator=anchors, score_thresh=0.02)
    # The shards' images are at their final scale. The model would resize them again, padding and all.
    model.transform.resize = lambda image, target: (image, target)
    return model


def images_of(batch: anchorprep.Batch) -> list[Tensor]:
    return list(batch.pixels.permute(0, 3, 1, 2) / 255)


def train(dataset: anchorprep.ShardDataset, epochs: int, device: str) -> RetinaNet:
    model, loader = build_model(dataset.config).to(device), dataset.batches(BATCH, shuffle=True, flip=True)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-4, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        for batch in loader:
            batch = batch.to(device)
            # torchvision's models match anchors themselves, so they take the boxes in place of the targets.
            labels = [
                {"boxes": boxes, "labels": FIRST_LABEL + classes} for boxes, classes in zip(batch.boxes, batch.classes)
            ]
            total = sum(model(images_of(batch), labels).values())
            optimiser.zero_grad()
            total.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {total.item():.2f}")
    return model.eval()


@torch.no_grad()
def detect(model: RetinaNet, batch: anchorprep.Batch) -> list[tuple]:
    """For each image: its boxes in the photo's pixels, their scores and their classes."""
    found = enumerate(model(images_of(batch)))
    return [(batch.to_source(own["boxes"], image), own["scores"], own["labels"] - FIRST_LABEL) for image, own in found]


def main(options: argparse.Namespace, folder: Path) -> None:
    torch.manual_seed(0)
    sources = options.sources or draw_set(folder, options.drawn)
    train_set, val_set = (anchorprep.read(source, images=options.images) for source in sources)

    config = anchorprep.fit(train_set, anchorprep.load_config("retinanet", size=options.size))
    anchorprep.write_shards(train_set, config, folder / "train", with_images=True)
    anchorprep.write_shards(val_set, config, folder / "val", with_images=True)
    model = train(anchorprep.ShardDataset(folder / "train"), options.epochs, options.device)

    val, detections = anchorprep.ShardDataset(folder / "val"), {}
    for batch in val.batches(BATCH):
        detections.update(zip(batch.index, detect(model, batch.to(options.device))))
    score = val.evaluate(detections)
    print(f"On {len(val)} other images: AP {score.ap:.3f}, AP50 {score.ap50:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", metavar="TRAIN VAL", help="the two splits' annotations")
    parser.add_argument("--images", help="the folder of photos, if it is not near the annotations")
    parser.add_argument("--size", default="160x120", help="the most for a photo's long and short sides")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--drawn", type=int, default=400, help="how many photos to draw, without sources")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    if len(arguments.sources) not in (0, 2):
        parser.error("give the annotations of both splits, or of neither")
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments, Path(scratch))
