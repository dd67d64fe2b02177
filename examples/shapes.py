"""Draw a synthetic data set: `python examples/shapes.py FOLDER` writes photos of shapes, and their COCO file."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ["rectangle", "ellipse", "triangle"]
WIDTH, HEIGHT = 200, 150


def draw_set(folder: Path, count: int, seed: int) -> Path:
    """Images of shapes on noise, and their COCO file."""
    random, images, boxes = np.random.default_rng(seed), [], []
    folder.mkdir(parents=True, exist_ok=True)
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
        image.save(folder / f"{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return folder / "coco.json"


if __name__ == "__main__":
    draw_set(Path(sys.argv[1]), count=200, seed=0)
