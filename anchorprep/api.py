"""`anchorprep.fit` and `anchorprep.score`: what `kmeans` and `check` do, on annotations that are already read."""

from msgspec.structs import replace

from anchorprep.annotations import Annotations
from anchorprep.arguments import whole_number
from anchorprep.check.score import Score, review
from anchorprep.check.verdict import Gates
from anchorprep.config_files import ConfigLike, load_detector, with_sources
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.fitting.boxes import BoxesToFit
from anchorprep.fitting.fit import FitOptions, fit_config
from anchorprep.readers.classes import with_classes_of
from anchorprep.runtime.workers import Workers
from anchorprep.targets.matchers.greedy import rescue_floor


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
