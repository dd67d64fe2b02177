"""Run the frozen backbone once over the photos, and store its features with their boxes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file

import anchorprep
from anchorprep.readers.images import ImageIndex

BACKBONE = "timm/resnet18.a1_in1k"
TRAIN_SHARE = 0.65
IMAGENET_MEAN, IMAGENET_DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Photos(NamedTuple):
    features: list[torch.Tensor]  # at the strides 8, 16 and 32
    boxes: list[np.ndarray]  # each photo's, as xyxy in input pixels
    classes: list[np.ndarray]
    for_training: int  # the first so many photos; the rest are for scoring
    class_count: int
    size: tuple[int, int]

    def coco(self, photos: slice) -> dict:
        boxes, classes = self.boxes[photos], self.classes[photos]
        rows = [
            (image, int(kind), xyxy)
            for image in range(len(boxes))
            for kind, xyxy in zip(classes[image], boxes[image].tolist())
        ]
        return {
            "info": {},
            "images": [{"id": image, "width": self.size[0], "height": self.size[1]} for image in range(len(boxes))],
            "categories": [{"id": kind, "name": f"class {kind}"} for kind in range(self.class_count)],
            "annotations": [
                {"id": number, "image_id": image, "category_id": kind, "bbox": xywh(xyxy), "area": 1, "iscrowd": 0}
                for number, (image, kind, xyxy) in enumerate(rows, 1)
            ],
        }


def xywh(xyxy: list[float]) -> list[float]:
    left, top, right, bottom = xyxy
    return [left, top, right - left, bottom - top]


@torch.no_grad()
def prepare(source: str, folder: Path, size: tuple[int, int], most: int, file: Path) -> anchorprep.Annotations:
    """Saves `Photos` to the file, and gives the boxes of those that are for training."""
    annotations, index = anchorprep.read(source, images=folder, jobs=1), ImageIndex([str(folder)])
    backbone = torchvision.models.resnet18().eval()
    backbone.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")))

    paths = [index.find_one(name) for name in annotations.file_name]
    shuffled = np.random.default_rng(0).permutation(len(paths))
    chosen = [image for image in shuffled if annotations.box_count[image] and paths[image]][:most]
    if len(chosen) < 10:
        raise SystemExit(f"{folder}: found only {len(chosen)} of the annotated photos; see --photos")
    starts, boxes, classes = np.append(0, annotations.box_count.cumsum()), [], []
    for image in chosen:
        scale = np.tile(np.divide(size, (annotations.width[image], annotations.height[image])), 2)
        boxes.append(annotations.box_xyxy[starts[image] : starts[image + 1]] * scale)
        classes.append(annotations.box_class[starts[image] : starts[image + 1]])

    levels = [
        standardised(torch.cat(level))
        for level in zip(*(features_of(backbone, paths[image], size) for image in chosen))
    ]
    photos = Photos(levels, boxes, classes, int(len(chosen) * TRAIN_SHARE), len(annotations.classes), size)
    torch.save(photos, file)
    return anchorprep.read(photos.coco(slice(photos.for_training)))


def features_of(backbone: torch.nn.Module, path: str, size: tuple[int, int]) -> list[torch.Tensor]:
    with Image.open(path) as photo:
        photo.draft("RGB", (2 * size[0], 2 * size[1]))  # decodes a large JPEG at a fraction of its size
        pixels = np.array(ImageOps.exif_transpose(photo).convert("RGB").resize(size, Image.BILINEAR))
    x = ((torch.from_numpy(pixels) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).permute(2, 0, 1)[None]
    x = backbone.layer1(backbone.maxpool(backbone.relu(backbone.bn1(backbone.conv1(x)))))
    return [x := layer(x) for layer in (backbone.layer2, backbone.layer3, backbone.layer4)]


def standardised(level: torch.Tensor) -> torch.Tensor:
    mean, deviation = level.mean((0, 2, 3), keepdim=True), level.std((0, 2, 3), keepdim=True)
    return ((level - mean) / (deviation + 1e-3)).contiguous(memory_format=torch.channels_last)
