"""A config's figures, what a refit would give, and the verdict on both: the result of `check`."""

from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations
from anchorprep.arrays import Shapes
from anchorprep.detector.config import Config, SideRatio
from anchorprep.detector.layouts.table import anchor_shapes
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.fitting.alternatives import Option, options_for
from anchorprep.fitting.options import FitOptions
from anchorprep.fitting.refit import Fit, Fitter
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.appraisal import Findings, findings_of
from anchorprep.scoring.figures import Figures, figures, mean_iou, ratio_figures
from anchorprep.scoring.gates import Gates
from anchorprep.scoring.splits import differences
from anchorprep.scoring.verdict import Verdict, verdict
from anchorprep.targets.summary import anchor_set


class Refit(Struct, frozen=True, kw_only=True):
    """What `kmeans` would give."""

    anchors: list[list[float]]
    objective: str
    mean_iou: float
    fitness: float | UnsetType = UNSET
    best_possible_recall: float | UnsetType = UNSET
    suitability: float
    gain: float
    kept: bool
    kept_reason: str | None


class Score(Figures, frozen=True, kw_only=True):
    """docs/ci.md describes each field."""

    suitability: float
    refit: Refit | None
    no_refit_reason: str | UnsetType = UNSET
    options: list[Option]
    val: Figures | None
    val_differences: list[str]
    verdict: Verdict
    failed: list[str]


class Review(NamedTuple):
    """A score, and the values for each box that a report draws on."""

    score: Score
    shapes: Shapes
    findings: Findings


def review(
    annotations: Annotations,
    config: Config,
    val: Annotations | None,
    rescue_iou: float | None,
    gates: Gates,
    workers: Workers,
) -> Review:
    """`val` is scored beside the first split and held to the same gates. It has no say in the refit."""
    fitter = Fitter(config, Placed.of(annotations, config.resizing), FitOptions())
    findings = findings_of(fitter.placed, config, rescue_iou, workers)
    found = figures(annotations, config, fitter.shapes, findings)
    failed, val_found, val_differences = gates.failures(found), None, []
    if val is not None:
        val_placed = Placed.of(val, config.resizing)
        val_shapes = val_placed.shapes()
        val_found = figures(val, config, val_shapes, findings_of(val_placed, config, rescue_iou, workers))
        val_differences = differences(found, fitter.shapes, val_found, val_shapes)
        failed += [f"{failure}, in --val" for failure in gates.failures(val_found)]

    no_refit_reason: str | UnsetType = UNSET
    try:
        fit = fitter.fit()
    except InputError as error:
        fit, no_refit_reason = None, str(error).partition(";")[0]
    refitted = None if fit is None or fit.kept else fit.config
    grade = verdict(found, gate_failed=bool(failed), refit_helps=bool(refitted), splits_differ=bool(val_differences))
    if gates.fail_on_refit and refitted:
        failed.append("--fail-on-refit: a refit is expected to train a better detector; run `anchorprep kmeans`")
    score = Score(
        **asdict(found),
        suitability=round(fit.previous_suitability if fit else fitter.suitability(config), 6),
        refit=_refit(fit, fitter.shapes, found) if fit else None,
        no_refit_reason=no_refit_reason,
        options=options_for(fitter.placed, config, found, refitted, rescue_iou, workers),
        val=val_found,
        val_differences=val_differences,
        verdict=grade,
        failed=failed,
    )
    return Review(score, fitter.shapes, findings)


def _refit(fit: Fit, shapes: Shapes, found: Figures) -> Refit:
    result = Refit(
        anchors=anchor_set(fit.config).anchors,
        objective=FitOptions().objective,
        mean_iou=found.mean_iou if fit.kept else mean_iou(shapes, anchor_shapes(fit.config)),
        suitability=round(fit.suitability, 6),
        gain=round(fit.suitability - fit.previous_suitability, 6),
        kept=fit.kept,
        kept_reason=fit.kept_reason,
    )
    if not isinstance(fit.config.matcher, SideRatio):
        return result
    fitness, recall = ratio_figures(shapes, fit.config)
    return replace(result, fitness=fitness, best_possible_recall=recall)
