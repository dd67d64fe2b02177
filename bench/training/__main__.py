"""Fine-tune a detector with its stock anchors and with those that `kmeans` gives, and print their AP.

The whole network trains, with its trainer's augmentation, from shards that hold the images. One run takes from one to
ten minutes on one core. docs/training.md gives the method and its limits.
"""

import multiprocessing
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import anchorprep
from bench.training.photos import encoded, split
from bench.training.trial import trained_ap


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.training", description=__doc__)
    parser.add_argument("source", help="the annotations, in any form that anchorprep reads")
    parser.add_argument("--images", help="the folder of photos, if anchorprep does not find them by itself")
    parser.add_argument(
        "-c",
        dest="detectors",
        nargs="+",
        default=["yolov3"],
        help="yolov2 to yolov4-tiny, retinanet, faster-rcnn, or a darknet .cfg with its .weights beside it",
    )
    parser.add_argument("--size", default="320", help="photos are stretched to this; multiples of 32")
    parser.add_argument("--most", type=int, default=600, help="photos to use")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--jobs", type=int, help="runs at once; by default one for each core")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        splits = split(options.source, options.images, options.most, Path(scratch))
        print("| Detector | Stock AP | Fitted AP | Change |\n|---|--:|--:|--:|")
        for detector in options.detectors:
            stock = anchorprep.load_config(detector, size=options.size, resize="stretch")
            fitted = anchorprep.fit(anchorprep.read(splits.train), stock)
            shards = [encoded(splits, config) for config in ([stock, fitted] if fitted.fitted else [stock])]
            runs = [(detector, each, seed, options.steps) for each in shards for seed in range(options.seeds)]
            scores = np.reshape(pool.starmap(trained_ap, runs, chunksize=1), (len(shards), -1)).mean(axis=1)
            change = f"{scores[-1] - scores[0]:+.1f}" if fitted.fitted else "kept"
            print(f"| `{Path(detector).stem}` | {scores[0]:.1f} | {scores[-1]:.1f} | {change} |", flush=True)


if __name__ == "__main__":
    main()
