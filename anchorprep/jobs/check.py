"""Score a config on a data set, without writing shards."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from anchorprep.annotations import Annotations, Rows, Summary
from anchorprep.arrays import Array, owners
from anchorprep.clustering.bins import bin_shapes
from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.jobs import fitting
from anchorprep.jobs.assignment import Gates, Outcome, assign, shard_starts
from anchorprep.jobs.inputs import Job
from anchorprep.report.tables import markdown
from anchorprep.targets.priors import Priors
from anchorprep.targets.result import STATUS_NAMES, Status

_SIZES = ("small", "medium", "large")
_SIZE_BOUNDS = (32**2, 96**2)  # COCO's, here in input pixels


def check(job: Job, rescue_iou: float | None, gates: Gates, report: str | None, markdown_file: str | None) -> Summary:
    box_list = report and f"{os.path.splitext(report)[0]}.boxes.csv"
    annotations, config = job.read([report, box_list, markdown_file])
    starts = shard_starts(annotations.box_count)
    tasks = (partial(_outcome, rows, config, rescue_iou) for rows in annotations.split(starts))
    outcome = Outcome.join(list(job.workers.run(tasks, len(starts), "assigning")))

    shapes, trained = annotations.shapes(config.size, config.resize), ~annotations.box_ignored
    summary = outcome.summary(annotations, config) | fitting.ratio_scores(shapes, Priors(config).shapes)
    breakdown = partial(_breakdown, outcome.code[trained], outcome.targets[trained], outcome.shape_iou)
    area = shapes[0] * shapes[1]
    summary |= {
        "targets_per_box": summary["targets"] / len(area),
        "level_load": np.bincount(summary["anchor_levels"], outcome.load).astype(int).tolist(),
        "anchor_load": outcome.load.tolist(),
        "by_class": breakdown(annotations.box_class[trained], annotations.classes),
        "by_size": breakdown(np.add(area >= _SIZE_BOUNDS[0], area >= _SIZE_BOUNDS[1], dtype=np.intp), _SIZES),
    }
    summary |= _refit(config, shapes, summary) | {"failed": gates.failures(summary)}

    if report and box_list:
        from anchorprep.report import page

        listed = _listed_boxes(annotations, outcome.code)
        names = [source.path for source in annotations.sources]
        html = page.report_page(summary, names, shapes, outcome.shape_iou, listed, os.path.basename(box_list))
        storage.write_atomic(box_list, page.box_list(listed))
        storage.write_atomic(report, html)
    if markdown_file:
        storage.write_atomic(markdown_file, markdown(summary).encode())
    return summary


def _outcome(rows: Rows, config: Config, rescue_iou: float | None) -> Outcome:
    return Outcome.join([outcome for _, _, outcome in assign(rows, config, rescue_iou)])


def _breakdown(code: Array, targets: Array, iou: Array, group: Array, names: Sequence[str]) -> list[Summary]:
    """The figures of each group that has boxes."""
    group = group.astype(np.intp)
    counts = np.bincount(group * 3 + code, minlength=3 * len(names)).reshape(-1, 3).tolist()
    iou_sums, target_sums = (np.bincount(group, values, len(names)).tolist() for values in (iou, targets))
    return [
        {
            "name": name,
            "boxes": boxes,
            "mean_iou": round(iou_sum / boxes, 7),
            "recall": assigned / boxes,
            "rescued": rescued,
            "lost": lost,
            "targets_per_box": target_sum / boxes,
        }
        for name, (assigned, rescued, lost), iou_sum, target_sum in zip(names, counts, iou_sums, target_sums)
        if (boxes := assigned + rescued + lost)
    ]


def _refit(config: Config, shapes: Array, summary: Summary) -> Summary:
    """What `kmeans` would give with the same config, or why it gives nothing."""
    recipe = fitting.Recipe()
    try:
        anchors = Priors(fitting.refit(config, bin_shapes(shapes), config.anchor_count, recipe)).shapes
    except InputError as error:
        return {"refit": None, "no_refit_reason": str(error).partition(";")[0]}
    refit = {"anchors": anchors.T.tolist(), "objective": recipe.objective_for(config)}
    refit["mean_iou"] = fitting.mean_iou(shapes, anchors)
    if refit["objective"] == "ratio":
        refit |= fitting.ratio_scores(shapes, anchors)
    measure = "fitness" if refit["objective"] == "ratio" else "mean_iou"
    return {"refit": refit | {"gain": round(refit[measure] - summary[measure], 7)}}


def _listed_boxes(annotations: Annotations, code: Array) -> dict[str, Array]:
    """Every lost, rescued and skipped box, as columns."""
    rows, skipped = np.flatnonzero((code == Status.LOST) | (code == Status.RESCUED)), annotations.skipped
    image, blank = owners(annotations.box_count)[rows], np.full(len(skipped), "", object)
    columns = {
        "status": (STATUS_NAMES[code[rows]], np.full(len(skipped), "skipped")),
        "reason": (np.full(len(rows), ""), skipped.reason),
        "source": (annotations.source[image], skipped.source),
        "file": (annotations.file_name[image], skipped.file),
        "record": (np.full(len(rows), ""), skipped.record),
        "image_id": (annotations.image_id[image], skipped.image_id),
        "box_id": (annotations.box_id[rows], blank),
        "class": (np.array(annotations.classes, object)[annotations.box_class[rows]], blank),
    }
    columns |= {
        name: (side.round(2), blank) for name, side in zip(("x1", "y1", "x2", "y2"), annotations.corners[:, rows])
    }
    return {name: np.concatenate([part.astype(object) for part in parts]) for name, parts in columns.items()}
