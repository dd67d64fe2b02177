"""Photos → batches of 416 × 416: torchvision from the files, and anchorprep from shards that it writes first."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import anchorprep
from bench.commands import encode, measure
from bench.library import BATCH, timed

STEPS = v2.Compose([v2.Resize((416, 416)), v2.RandomHorizontalFlip()])


def load_with_torchvision(photos: list[tuple[str, np.ndarray]]) -> None:
    """With their boxes, but without targets."""
    for start in range(0, len(photos), BATCH):
        batch = []
        for path, boxes in photos[start : start + BATCH]:
            pixels = decode_image(path, "RGB")
            batch.append(STEPS(pixels, tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=pixels.shape[1:]))[0])
        torch.stack(batch)


def epoch(dataset: anchorprep.ShardDataset, **options: object) -> None:
    for _ in dataset.batches(BATCH, shuffle=True, flip=True, **options):
        pass


def main(source: Path, out: Path) -> None:
    annotations = anchorprep.read(source)
    photos = list(zip(annotations.photo_paths(), np.split(annotations.box_xyxy, annotations.box_count.cumsum())))
    seconds = {
        "torchvision, one core": timed(partial(load_with_torchvision, photos))[0],
        "`encode --with-images`, the whole command": min(
            measure(encode(source, out, "yolov3", "--with-images"))[0] for _ in range(3)
        ),
    }
    dataset = anchorprep.ShardDataset(out / "yolov3")
    for name, options in (
        ("one core", {"jobs": 1}),
        ("all cores", {}),
        ("all cores, `sizes`", {"sizes": [320, 416, 512]}),
    ):
        seconds[f"`batches(flip=True)`, {name}"] = timed(partial(epoch, dataset, **options), 5)[0]
    print(f"\n### {len(photos):,} photos\n\n| Work | Photos per second | Speed-up |\n|---|--:|--:|")
    for name, taken in seconds.items():
        print(f"| {name} | {len(photos) / taken:,.0f} | {seconds['torchvision, one core'] / taken:.1f}× |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
