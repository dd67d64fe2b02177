"""Parsed options → what the jobs take."""

from collections.abc import Iterator
from contextlib import contextmanager

from anchorprep.arguments import fraction
from anchorprep.check.verdict import Gates
from anchorprep.cli import text
from anchorprep.cli.options import (
    DetectorOptions,
    GateOptions,
    ReadingOptions,
    RescueOptions,
    StorageOptions,
    WorkerOptions,
    class_names,
    stride_list,
)
from anchorprep.detector.placement import parse_size
from anchorprep.errors import InputError
from anchorprep.jobs.inputs import Job
from anchorprep.readers.parsed import ReadOptions
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Settings
from anchorprep.targets.matchers.greedy import rescue_floor
from anchorprep.trainers.base import Paste
from anchorprep.trainers.loading import Detector, load_detector


def detector(
    name: str, options: DetectorOptions, *, keep_anchors: bool = False, is_for_fitting: bool = False
) -> Detector:
    if options.anchor_units and options.anchors is None:
        raise InputError("--anchor-units describes --anchors; a config's own anchors are always in pixels")
    paste = None if options.anchors is None else Paste(options.anchors, options.anchor_units)
    strides = None if options.strides is None else stride_list(options.strides)
    return load_detector(
        name,
        options.size,
        options.resize,
        strides,
        paste,
        darknet=options.darknet,
        keep_anchors=keep_anchors,
        is_for_fitting=is_for_fitting,
    )


@contextmanager
def job(sources: list[str], model: Detector, reading: ReadingOptions, working: WorkerOptions) -> Iterator[Job]:
    options = ReadOptions(
        subset=None if reading.classes is None else class_names(reading.classes),
        images=reading.images,
        image_size=None if reading.image_size is None else parse_size(reading.image_size),
        split=reading.split,
        voc_origin=reading.voc_origin,
        difficult=reading.difficult,
        force=reading.force,
    )
    with workers(working) as started:
        yield Job(sources, model, options, started, text.tell)


def workers(options: WorkerOptions) -> Workers:
    return Workers(options.jobs, options.scheduler, progress=True)


def rescue_iou(options: RescueOptions) -> float | None:
    return rescue_floor(options.rescue, options.rescue_iou)


def gates(options: GateOptions, fail_on_refit: bool = False) -> Gates:
    for name, share in (("--min-iou", options.min_iou), ("--min-recall", options.min_recall)):
        fraction(share or 0, name)  # NaN is within any range, and would pass any gate
    return Gates(options.min_iou, options.min_recall, options.max_skipped, fail_on_refit)


def settings(job: Job, rescuing: RescueOptions, storing: StorageOptions) -> Settings:
    if not storing.with_images and (storing.image_format or storing.skip_bad_images):
        raise InputError("--image-format and --skip-bad-images go with --with-images")
    return Settings(
        rescue_iou=rescue_iou(rescuing),
        split=job.options.split,
        image_size=job.options.image_size,
        difficult=job.options.difficult,
        shard_size=storing.shard_size,
        image_format=(storing.image_format or "auto") if storing.with_images else None,
        skip_bad_images=storing.skip_bad_images,
    )
