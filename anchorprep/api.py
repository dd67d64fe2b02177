"""What `kmeans`, `check` and `encode` do, in Python and on annotations that are already read."""

import os
import warnings
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from anchorprep.annotations import Annotations
from anchorprep.arguments import require_choice, whole_number
from anchorprep.check.score import Score, review
from anchorprep.check.verdict import Gates
from anchorprep.config_files import ConfigLike, load_config, load_detector, with_sources
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.detector.yaml_form import dump_config, parse_config
from anchorprep.errors import InputError
from anchorprep.fitting.boxes import BoxesToFit
from anchorprep.fitting.fit import FitOptions, fit_config
from anchorprep.readers.classes import with_classes_of
from anchorprep.runtime import storage, yaml_text
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Settings
from anchorprep.targets.matchers.greedy import rescue_floor

if TYPE_CHECKING:
    from anchorprep.shards.encode import Encoded


def fit(
    annotations: Annotations, config: ConfigLike, *, k: int | None = None, objective: str = "training", seed: int = 0
) -> Config:
    """The config with anchors for these boxes, and with their classes, as `kmeans -o` writes it."""
    _require_annotations(annotations)
    detector = load_detector(config, is_for_fitting=True)
    annotations = with_classes_of(detector.config, annotations, allow_new_classes=False)
    loaded = with_sources(detector.config, annotations)
    boxes = BoxesToFit(Placed.of(annotations, loaded.resizing), annotations.classes, Workers())
    count = None if k is None else whole_number(k, "k", 1)
    return fit_config(loaded, boxes, FitOptions(objective=objective, seed=seed), count, detector.has_anchors).config


def score(
    annotations: Annotations,
    config: ConfigLike,
    *,
    val: Annotations | None = None,
    rescue: bool | None = None,
    rescue_iou: float | None = None,
) -> Score:
    """How the config suits these boxes. The fields are the keys of `check --json`."""
    for split in (annotations,) if val is None else (annotations, val):
        _require_annotations(split)
    detector = load_detector(config)
    annotations = with_classes_of(detector.config, annotations, allow_new_classes=True)
    if val is not None:
        val = with_classes_of(with_sources(detector.config, annotations), val, allow_new_classes=True)
    found, _ = review(annotations, detector.config, val, rescue_floor(rescue, rescue_iou), Gates(), Workers())
    return replace(found, trainer=detector.trainer)


def _require_annotations(value: object) -> None:
    if not isinstance(value, Annotations):
        raise InputError(f"expected the Annotations that `anchorprep.read` gives, not {type(value)}")


def save_config(config: ConfigLike, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a config as the YAML that `-c` takes. It replaces only another such config, unless `overwrite` is set."""
    text, file = dump_config(load_config(config)), os.fspath(path)
    if not overwrite and storage.is_file(file) and storage.size(file):
        try:
            parse_config(yaml_text.load(file), file)
        except InputError:
            raise InputError(
                f"{file}: exists, and is no anchorprep config; choose another name, or pass overwrite=True"
            ) from None
    storage.write_atomic(file, text.encode())


def write_shards(
    annotations: Annotations,
    config: ConfigLike,
    folder: str | os.PathLike[str],
    *,
    with_images: bool = False,
    overwrite: bool = False,
    reuse: str | os.PathLike[str] | None = None,
    image_format: Literal["jpeg", "png"] | None = None,
    skip_bad_images: bool = False,
    shard_size: int | None = None,
    rescue: bool | None = None,
    rescue_iou: float | None = None,
    jobs: int | None = None,
) -> "Encoded":
    """What `encode` does. The result's fields are the keys of `encode --json`, and its notes are Python warnings."""
    from anchorprep.shards.destination import claim  # these load pyarrow, which `fit` and `score` do without
    from anchorprep.shards.encode import encode

    _require_annotations(annotations)
    require_choice(image_format or "png", "image_format", ("jpeg", "png"))
    most_images = None if shard_size is None else whole_number(shard_size, "shard_size", 1)
    settings = Settings.of(rescue_floor(rescue, rescue_iou), most_images, with_images, image_format, skip_bad_images)
    detector = load_detector(config)
    annotations = with_classes_of(detector.config, annotations, allow_new_classes=False)
    complete, earlier = with_sources(detector.config, annotations), None if reuse is None else os.fspath(reuse)
    with claim(os.fspath(folder), overwrite) as destination, Workers(jobs, may_spawn=jobs is not None) as workers:
        result = encode(annotations, complete, settings, Gates(), destination, earlier, workers, _warn)
    return replace(result, trainer=detector.trainer)


def _warn(kind: str, *messages: str) -> None:
    for message in messages:
        warnings.warn(f"{kind}: {message}", stacklevel=2)
