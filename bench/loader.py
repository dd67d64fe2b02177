"""Batches of 416 × 416 on one core, beside the loaders that a YOLO user would pick instead.

anchorprep's come with targets, and the others with pixels alone. `python -m bench.loader SOURCE SCRATCH`
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import webdataset

import anchorprep
from bench.library import BATCH, timed

SIDE, GREY, GAINS = 416, 114, np.array([0.015, 0.7, 0.4])
YOLOV5 = {"mosaic": 1, "scale": 0.5, "translate": 0.1, "hsv": GAINS}
RANDOM = np.random.default_rng(0)

Load = Callable[[int], np.ndarray]


def sometimes_mirrored(pixels: np.ndarray) -> np.ndarray:
    return cv2.flip(pixels, 1) if RANDOM.integers(2) else pixels


def with_yolov5_recipe(load: Load, count: int, row: int) -> np.ndarray:
    """The trainer's steps: paste four photos on a canvas of twice the side, warp that, and look up new colours."""
    canvas = np.full((2 * SIDE, 2 * SIDE, 3), GREY, np.uint8)
    centre = RANDOM.integers(SIDE // 2, SIDE + SIDE // 2, 2)
    for before_centre, each in zip(np.ndindex(2, 2), [row, *RANDOM.integers(count, size=3)]):
        origin = centre - SIDE * np.array(before_centre)
        (x1, y1), (x2, y2), (x, y) = origin.clip(min=0), (origin + SIDE).clip(max=2 * SIDE), origin
        canvas[y1:y2, x1:x2] = load(each)[y1 - y : y2 - y, x1 - x : x2 - x]
    zoom = 1 + RANDOM.uniform(-0.5, 0.5)
    x, y = SIDE * (0.5 + RANDOM.uniform(-0.1, 0.1, 2) - zoom)
    warped = cv2.warpAffine(canvas, np.array([[zoom, 0, x], [0, zoom, y]]), (SIDE, SIDE), borderValue=(GREY,) * 3)
    levels = np.outer(np.arange(256), 1 + GAINS * RANDOM.uniform(-1, 1, 3))
    levels[:, 0] %= 180  # OpenCV's hue
    changed = cv2.LUT(cv2.cvtColor(warped, cv2.COLOR_BGR2HSV), levels.clip(max=255).astype(np.uint8)[None])
    return sometimes_mirrored(cv2.cvtColor(changed, cv2.COLOR_HSV2RGB))


def opencv_epoch(load: Load, count: int) -> None:
    for rows in np.array_split(RANDOM.permutation(count), -(-count // BATCH)):
        np.stack([load(row) for row in rows])


def webdataset_of(images: list[np.ndarray], path: Path) -> webdataset.WebDataset:
    """Resized JPEG files, at the quality that shards have."""
    with webdataset.TarWriter(str(path)) as writer:
        for number, pixels in enumerate(images):
            writer.write(
                {
                    "__key__": str(number),
                    "jpg": cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes(),
                }
            )

    def decoded(sample: dict) -> tuple[np.ndarray]:
        return (sometimes_mirrored(cv2.imdecode(np.frombuffer(sample["jpg"], np.uint8), cv2.IMREAD_COLOR)),)

    return webdataset.WebDataset(str(path), shardshuffle=False).shuffle(200).map(decoded).batched(BATCH)


def main(source: Path, out: Path) -> None:
    annotations = anchorprep.read(source)
    anchorprep.write_shards(annotations, "yolov3", out / "loader", with_images=True, overwrite=True)
    dataset, paths = anchorprep.ShardDataset(out / "loader"), annotations.photo_paths()

    def from_photo(row: int) -> np.ndarray:
        return cv2.resize(cv2.imread(paths[row]), (SIDE, SIDE))

    def recipe_epoch(load: Load) -> None:
        opencv_epoch(partial(with_yolov5_recipe, load, len(paths)), len(paths))

    def run_through(batches: object) -> None:
        for _ in batches:
            pass

    in_memory = list(map(from_photo, range(len(paths))))
    packed = webdataset_of(in_memory, out / "loader.tar")
    races = [
        ("Flips", {}, "WebDataset", partial(run_through, packed)),
        (
            "Flips and `sizes`",
            {"sizes": [384, 448]},
            "OpenCV from the photos",
            partial(opencv_epoch, lambda row: sometimes_mirrored(from_photo(row)), len(paths)),
        ),
        ("YOLOv5's recipe", YOLOV5, "OpenCV from the photos", partial(recipe_epoch, from_photo)),
        ("YOLOv5's recipe", YOLOV5, "OpenCV from memory", partial(recipe_epoch, in_memory.__getitem__)),
    ]
    print(f"\n### Images per second, from {len(paths):,} photos\n")
    print("| Work | Peer | Peer's | anchorprep's | Speed-up | On all cores |\n|---|---|--:|--:|--:|--:|")
    for name, options, peer, peer_epoch in races:
        one, every = (
            partial(run_through, dataset.batches(BATCH, shuffle=True, flip=True, jobs=jobs, **options))
            for jobs in (1, None)
        )
        rounds = [[timed(work, 1)[0] for work in (peer_epoch, one, every)] for _ in range(4)]
        theirs, ours, on_all = len(paths) / np.min(rounds, axis=0)
        print(f"| {name} | {peer} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f}× | {on_all:,.0f} |", flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(0)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
