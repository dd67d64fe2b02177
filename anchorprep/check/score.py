"""A config's figures, what a refit would give, and the verdict on both: the result of `check`."""

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations
from anchorprep.check.figures import Figures, Findings, figures, findings_of
from anchorprep.check.options import Alternative, options_for
from anchorprep.check.splits import differences
from anchorprep.check.verdict import Gates, Verdict, verdict, warnings_about
from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.placement import Placed
from anchorprep.fitting.boxes import BoxesToFit, ratio_figures
from anchorprep.fitting.fit import FitOptions, fit_config
from anchorprep.fitting.strategy import Fit
from anchorprep.readers.classes import lacking
from anchorprep.runtime.workers import Workers
from anchorprep.targets.outcome import anchor_set


class Refit(Struct, frozen=True, kw_only=True):
    """What `kmeans` would give."""

    anchors: list[list[float]]
    objective: str
    mean_iou: float
    fitness: float | UnsetType = UNSET
    best_possible_recall: float | UnsetType = UNSET
    gain: float
    kept: bool
    kept_reason: str | None
    reason: str | None


class Score(Figures, frozen=True, kw_only=True):
    """docs/ci.md describes each field."""

    refit: Refit
    options: list[Alternative]
    val: Figures | None
    val_differences: list[str]
    verdict: Verdict
    reason: str
    failed: list[str]
    trainer: str | None = None  # if the config is a model file


def review(
    annotations: Annotations,
    config: Config,
    val: Annotations | None,
    rescue_iou: float | None,
    gates: Gates,
    workers: Workers,
) -> tuple[Score, Findings]:
    """The score, and the values for each box that a report draws on.

    `val` is scored beside the first split and held to the same gates. It has no say in the refit.
    """
    boxes = BoxesToFit(Placed.of(annotations, config.resizing), annotations.classes, workers)
    findings = findings_of(boxes, config, rescue_iou)
    found = figures(annotations, config, findings)
    failed, val_found, val_differences = [*_new_classes(config, annotations, val), *gates.failures(found)], None, []
    if val is not None:
        val_boxes = BoxesToFit(Placed.of(val, config.resizing), val.classes, workers)
        val_found = figures(val, config, findings_of(val_boxes, config, rescue_iou))
        val_differences = differences(found, boxes.shapes, val_found, val_boxes.shapes)
        failed += [f"{failure}, in --val" for failure in gates.failures(val_found)]

    fit = fit_config(config, boxes, FitOptions())
    warnings = [*warnings_about(found, gates), *(f"the splits differ: {each}" for each in val_differences)]
    grade, reason = verdict(failed, None if fit.kept else fit.reason, warnings, f"keep these anchors: {fit.reason}")
    if gates.fail_on_refit and not fit.kept:
        failed.append(f"--fail-on-refit: {fit.reason}; run `anchorprep kmeans`")
    score = Score(
        **asdict(found),
        refit=_refit_figures(fit, boxes),
        options=options_for(boxes, config, found, None if fit.kept else fit.config, rescue_iou),
        val=val_found,
        val_differences=val_differences,
        verdict=grade,
        reason=reason,
        failed=failed,
    )
    return score, findings


def _new_classes(config: Config, annotations: Annotations, val: Annotations | None) -> list[str]:
    """Reading puts them after the config's own."""
    new = (annotations if val is None else val).classes[len(config.classes) :] if config.classes else ()
    return [f"the data {lacking(new, config.classes or ())}"] if new else []


def _refit_figures(fit: Fit, boxes: BoxesToFit) -> Refit:
    result = Refit(
        anchors=anchor_set(fit.config).anchors,
        objective=FitOptions().objective,
        mean_iou=boxes.mean_iou(fit.config),
        gain=round(fit.gain, 6),
        kept=fit.kept,
        kept_reason=fit.reason if fit.kept else None,
        reason=fit.reason,
    )
    if not isinstance(fit.config.matcher, SideRatio):
        return result
    fitness, recall = ratio_figures(boxes.shapes, fit.config)
    return replace(result, fitness=fitness, best_possible_recall=recall)
