"""The Python interfaces on one thread. `python -m bench.library MEDIUM.json LARGE.json SCRATCH`."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision.models.detection._utils import Matcher, SSDMatcher
from torchvision.ops import box_iou

import anchorprep
from anchorprep.boxes import best_anchors
from anchorprep.detector.placement import Placed
from bench.commands import ours

BATCH = 16
PEER_MATCHERS = {
    "ssd300": SSDMatcher(0.5),
    "retinanet": Matcher(0.5, 0.4, allow_low_quality_matches=True),
    "faster-rcnn": Matcher(0.7, 0.3, allow_low_quality_matches=True),
}


def timed(work: Callable[[], object], repeats: int = 3) -> tuple[float, object]:
    """The least time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def textbook_kmeans(wh: np.ndarray, k: int) -> np.ndarray:
    """The baseline: random starts, the whole boxes × anchors matrix, mean updates until nothing moves."""
    anchors, previous = np.random.default_rng(0).choice(wh, k, replace=False), None
    for _ in range(300):
        shared = np.minimum(wh[:, :1], anchors[:, 0]) * np.minimum(wh[:, 1:], anchors[:, 1])
        nearest = (shared / (wh[:, :1] * wh[:, 1:] + anchors.prod(axis=1) - shared)).argmax(axis=1)
        if np.array_equal(nearest, previous):
            break
        sums = np.stack([np.bincount(nearest, side, k) for side in wh.T], axis=1)
        anchors, previous = (sums / np.maximum(np.bincount(nearest, minlength=k), 1)[:, None]).astype(wh.dtype), nearest
    return anchors


def clustering(sources: list[str]) -> None:
    print("\n### Clustering, k = 9\n\n| Boxes | Method | Seconds | Mean IoU |\n|--:|---|--:|--:|")
    for source in sources:
        wh = anchorprep.read(source).shapes((416, 416), "stretch").T.copy()
        for name, work, repeats in (
            ("Textbook IoU k-means", partial(textbook_kmeans, wh, 9), 1),
            ("`fit_anchors`", partial(anchorprep.fit_anchors, wh, 9), 3),
            ("`IoUKMeans.fit`", lambda wh=wh: anchorprep.IoUKMeans(9).fit(wh).cluster_centers_, 3),
        ):
            seconds, anchors = timed(work, repeats)
            print(f"| {len(wh):,} | {name} | {seconds:.2f} | {best_anchors(wh.T, anchors.T)[1].mean():.2%} |")


def fitting(source: str) -> None:
    annotations = anchorprep.read(source)
    print(
        f"\n### `fit` and `score`, on {len(annotations.box_id):,} boxes\n\n| Preset | `fit` | `score` |\n|---|--:|--:|"
    )
    for name in ("yolov3", "yolov5", "ssd300", "retinanet"):
        seconds = (timed(partial(work, annotations, name))[0] for work in (anchorprep.fit, anchorprep.score))
        print(f"| {name} |", *(f"{each:.2f} s |" for each in seconds))


def encode_in_batches(encoder: anchorprep.Encoder, images: list[np.ndarray], sizes: np.ndarray) -> None:
    """Each batch is padded to its largest sides."""
    for start in range(0, len(images), BATCH):
        encoder.encode(images[start : start + BATCH], size=sizes[start : start + BATCH].max(axis=0))


def match_with_torchvision(matcher: Matcher, images: list[torch.Tensor], anchors: list[torch.Tensor]) -> None:
    for number, boxes in enumerate(images):
        if len(boxes):
            matcher(box_iou(boxes, anchors[number // BATCH]))


def shuffled_epoch(folder: Path) -> None:
    for _ in anchorprep.ShardDataset(folder).batches(BATCH, shuffle=True):
        pass


def encoding(source: str, scratch: Path) -> None:
    annotations = anchorprep.read(source)
    print(f"\n### Boxes per second, on {len(annotations.image_id):,} images\n")
    print("| Preset | `Encoder`, batches | `Encoder`, one call | `ShardDataset` | torchvision | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in ("yolov3", "yolov5", "ssd300", "retinanet", "retinanet-800", "faster-rcnn", "atss"):
        preset, fixed = name.removesuffix("-800"), {"size": 800, "resize": "pad"} if name.endswith("-800") else {}
        config = anchorprep.load_config(preset, **fixed)
        encoder, bounds = anchorprep.Encoder(config), annotations.box_count.cumsum()[:-1]
        placed = Placed.of(annotations, config.resizing)
        corners, sizes = np.split(placed.corners().T.astype(np.float32), bounds), placed.placement.inputs.sides.T
        images = [boxes[~ignored] for boxes, ignored in zip(corners, np.split(annotations.box_ignored, bounds))]
        flags = [f"--{key}={value}" for key, value in fixed.items()]
        command = ours("encode", source, "-c", preset, *flags, "-o", scratch / "epoch", "--overwrite")
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        works = (
            partial(encode_in_batches, encoder, images, sizes),
            partial(encoder.encode, images, size=sizes.max(axis=0)),
            partial(shuffled_epoch, scratch / "epoch"),
        )
        rates = [sum(map(len, images)) / timed(work)[0] for work in works]
        peer = ["", ""]
        if preset in PEER_MATCHERS:
            sample = list(map(torch.from_numpy, images[:320]))
            batch_sizes = (sizes[start : start + BATCH].max(axis=0) for start in range(0, len(sample), BATCH))
            anchors = [torch.from_numpy(encoder.anchors_at(size)) for size in batch_sizes]
            work = partial(match_with_torchvision, PEER_MATCHERS[preset], sample, anchors)
            rate = sum(map(len, sample)) / timed(work, 2)[0]
            peer = [f"{rate:,.0f}", f"{rates[0] / rate:.0f}×"]
        print("|", " | ".join([name, *(f"{round(rate, -3):,.0f}" for rate in rates), *peer]), "|", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    clustering(sys.argv[1:3])
    fitting(sys.argv[1])
    encoding(sys.argv[1], Path(sys.argv[3]))
