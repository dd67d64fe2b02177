"""Parsed options → what the jobs take."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from anchorprep.cli import text
from anchorprep.cli.options import (
    DetectorOptions,
    GateOptions,
    ReadingOptions,
    RescueOptions,
    WorkerOptions,
    class_names,
)
from anchorprep.config.model import Config
from anchorprep.detector import load_config
from anchorprep.errors import InputError
from anchorprep.jobs.inputs import Job
from anchorprep.placement import parse_size
from anchorprep.readers.parsed import ReadOptions
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.gates import Gates


def config(name: str, options: DetectorOptions, keep_anchors: bool) -> Config:
    keep_anchors = keep_anchors or options.anchors is not None
    loaded = load_config(name, size=options.size, resize=options.resize, keep_anchors=keep_anchors)
    if options.anchors is not None:
        from anchorprep.trainers.paste import with_pasted_anchors

        return with_pasted_anchors(loaded, options.anchors, options.anchor_units)
    if options.anchor_units:
        raise InputError("--anchor-units describes --anchors; a config's own anchors are always in pixels")
    return loaded


@contextmanager
def job(sources: list[str], detector: Config, reading: ReadingOptions, working: WorkerOptions) -> Iterator[Job]:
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
        yield Job(sources, detector, options, started, text.tell_findings)


def workers(options: WorkerOptions) -> Workers:
    return Workers(options.jobs, options.scheduler, progress=sys.stderr.isatty())


def rescue_iou(options: RescueOptions) -> float | None:
    return None if options.no_rescue else options.rescue_iou


def gates(options: GateOptions) -> Gates:
    return Gates(options.min_iou, options.min_recall, options.max_skipped)
