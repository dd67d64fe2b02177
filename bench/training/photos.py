"""Split a data set in two, and encode each part with its images."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import anchorprep

TRAIN_SHARE = 0.65


class Splits(NamedTuple):
    train: Path
    test: Path


def split(source: str, images: str | None, most: int, folder: Path) -> Splits:
    """Two COCO files, of a random choice among the photos that have boxes."""
    annotations = anchorprep.read(source, images=images, jobs=1)
    paths, shuffled = annotations.photo_paths(), np.random.default_rng(0).permutation(len(annotations.image_id))
    chosen = [image for image in shuffled.tolist() if annotations.box_count[image] and isinstance(paths[image], str)][
        :most
    ]
    if len(chosen) < 10:
        raise SystemExit(f"{source}: found only {len(chosen)} of the annotated photos; see --images")
    splits, cut = Splits(folder / "train.json", folder / "test.json"), int(len(chosen) * TRAIN_SHARE)
    boxes, classes = (
        np.split(each, annotations.box_count.cumsum()) for each in (annotations.box_xyxy, annotations.box_class)
    )
    for file, part in zip(splits, (chosen[:cut], chosen[cut:])):
        document = coco([boxes[i] for i in part], [classes[i] for i in part], len(annotations.classes))
        for entry, i in zip(document["images"], part):
            entry.update(file_name=paths[i], width=int(annotations.width[i]), height=int(annotations.height[i]))
        file.write_text(json.dumps(document))
    return splits


def encoded(splits: Splits, config: anchorprep.Config) -> Splits:
    folder = Path(tempfile.mkdtemp(dir=splits.train.parent))
    shards = Splits(folder / "train", folder / "test")
    for source, output in zip(splits, shards):
        anchorprep.write_shards(anchorprep.read(source), config, output, with_images=True, skip_bad_images=True)
    return shards


def coco(boxes: list[np.ndarray], classes: list[np.ndarray], class_count: int) -> dict:
    """From each image's xyxy boxes and their classes."""
    rows = [(image, *box) for image in range(len(boxes)) for box in zip(classes[image].tolist(), boxes[image].tolist())]
    return {
        "info": {},
        "images": [{"id": image} for image in range(len(boxes))],
        "categories": [{"id": kind, "name": f"class {kind}"} for kind in range(class_count)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": kind, "bbox": xywh(xyxy), "area": 1, "iscrowd": 0}
            for number, (image, kind, xyxy) in enumerate(rows, 1)
        ],
    }


def xywh(xyxy: list[float]) -> list[float]:
    left, top, right, bottom = xyxy
    return [left, top, right - left, bottom - top]
