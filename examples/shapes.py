"""Draw a synthetic data set: `python examples/shapes.py FOLDER` writes train.json, val.json and their photos."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ["rectangle", "ellipse", "triangle"]
WIDTH, HEIGHT = 200, 150


def draw_split(folder: Path, name: str, count: int) -> Path:
    """Photos of shapes on noise in photos/, and their COCO file."""
    random, images, boxes = np.random.default_rng(list(name.encode())), [], []
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        photo = Image.fromarray(random.integers(0, 70, (HEIGHT, WIDTH, 3), np.uint8))
        pen = ImageDraw.Draw(photo)
        for w, h in sorted(random.integers(18, 80, (random.integers(1, 4), 2)).tolist(), key=np.prod, reverse=True):
            x, y, kind = random.integers([WIDTH - w, HEIGHT - h, len(CLASSES)]).tolist()
            colour, right, bottom = tuple(random.integers(90, 256, 3).tolist()), x + w - 1, y + h - 1
            if CLASSES[kind] == "triangle":
                pen.polygon([x, bottom, right, bottom, x + w // 2, y], colour)
            else:
                getattr(pen, CLASSES[kind])([x, y, right, bottom], colour)
            box = {"image_id": number, "category_id": kind + 1, "bbox": [x, y, w, h], "area": w * h, "iscrowd": 0}
            boxes.append({"id": len(boxes) + 1} | box)
        photo.save(folder / "photos" / f"{name}-{number}.jpg")
        images.append({"id": number, "file_name": f"{name}-{number}.jpg", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": number, "name": kind} for number, kind in enumerate(CLASSES, 1)]
    (folder / f"{name}.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return folder / f"{name}.json"


def draw_set(folder: Path, count: int) -> tuple[Path, Path]:
    """A training split of so many photos, and a validation split of a quarter as many."""
    return draw_split(folder, "train", count), draw_split(folder, "val", count // 4)


if __name__ == "__main__":
    draw_set(Path(sys.argv[1]), count=200)
