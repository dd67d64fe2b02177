"""Train each preset with its stock anchors and with those that `anchorprep.fit` gives, and print their AP.

A frozen ImageNet ResNet-18 feeds a narrow feature pyramid and a head, which train for a few hundred steps on part of
the photos and are scored on the rest. One run takes under a minute on one core. docs/training.md gives the limits.
"""

import multiprocessing
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import anchorprep
from anchorprep.detector.placement import parse_size
from bench.training.photos import prepare
from bench.training.trial import PRESETS, trained_ap


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.training", description=__doc__)
    parser.add_argument("source", help="the annotations, in any form that anchorprep reads")
    parser.add_argument("--photos", type=Path, help="the folder of photos, if it is not the source itself")
    parser.add_argument("--size", default="320", help="photos are stretched to this; multiples of 32")
    parser.add_argument("--most", type=int, default=600, help="photos to use; all their features are held in memory")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=350)
    options = parser.parse_args()

    size = parse_size(options.size)
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool() as pool:
        file = Path(scratch, "photos.pt")
        training_boxes = prepare(options.source, options.photos or Path(options.source), size, options.most, file)
        print("| Preset | Stock AP | Fitted AP | Change |\n|---|--:|--:|--:|")
        for preset in options.presets:
            stock = anchorprep.load_config(preset, size=size, resize="stretch")
            fitted = anchorprep.fit(training_boxes, stock)
            configs = [stock, fitted] if fitted.fitted else [stock]
            runs = [(file, preset, config, seed, options.steps) for config in configs for seed in range(options.seeds)]
            scores = np.reshape(pool.starmap(trained_ap, runs, chunksize=1), (len(configs), -1)).mean(axis=1)
            change = f"{scores[-1] - scores[0]:+.1f}" if fitted.fitted else "kept"
            print(f"| `{preset}` | {scores[0]:.1f} | {scores[-1]:.1f} | {change} |", flush=True)


if __name__ == "__main__":
    main()
