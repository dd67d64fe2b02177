"""Parsed options → a job's arguments. Each job loads only when it is the one asked for."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anchorprep.annotations import Summary
from anchorprep.cli import text
from anchorprep.config.anchors import with_pasted_anchors
from anchorprep.config.load import load_config
from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.jobs.inputs import Job
from anchorprep.readers.parsed import ReadOptions
from anchorprep.resize import parse_size
from anchorprep.workers import Workers

if TYPE_CHECKING:
    from anchorprep.jobs.assignment import Gates


def kmeans(options: Namespace) -> Summary:
    from anchorprep.jobs.fitting import Recipe
    from anchorprep.jobs.kmeans import kmeans

    with _job(options, keep_anchors=True) as job:
        recipe = Recipe(options.method, options.objective, options.seed)
        return kmeans(job, options.sweep or options.k, recipe, options.output, options.plot)


def encode(options: Namespace) -> Summary:
    from anchorprep.jobs.encode import encode

    with _job(options, options.keep_anchors) as job:
        return encode(job, options.output, *_assignment(options), options.shard_size, options.overwrite)


def check(options: Namespace) -> Summary:
    from anchorprep.jobs.check import check

    with _job(options, options.keep_anchors) as job:
        return check(job, *_assignment(options), options.report, options.markdown)


def verify(options: Namespace) -> Summary:
    from anchorprep.jobs.verify import verify

    with _workers(options) as workers:
        return verify(options.folder, options.against, ReadOptions(images=options.images), workers)


def decode(options: Namespace) -> Summary:
    from anchorprep.jobs.decode import decode

    return decode(options.folder, options.output, options.only_targets, options.overwrite)


def show(options: Namespace) -> Summary:
    from anchorprep.jobs.show import show

    return show(options.folder, options.image_id, options.source, options.images, options.output)


def export(options: Namespace) -> Summary:
    from anchorprep.exports.trainers import export

    config = _with_anchors(load_config(options.config), options)
    return {"trainer": options.to, "text": export(config, options.to, options.round)}


@contextmanager
def _job(options: Namespace, keep_anchors: bool) -> Iterator[Job]:
    keep_anchors = keep_anchors or options.anchors is not None
    config = load_config(options.config, size=options.size, resize=options.resize, keep_anchors=keep_anchors)
    reading = ReadOptions(
        subset=options.classes,
        images=options.images,
        split=options.split,
        voc_origin=options.voc_origin,
        difficult=options.difficult,
        force=options.force,
    )
    if options.image_size is not None:
        reading = replace(reading, image_size=parse_size(options.image_size))
    with _workers(options) as workers:
        yield Job(options.sources, _with_anchors(config, options), reading, workers, text.tell_findings)


def _with_anchors(config: Config, options: Namespace) -> Config:
    if options.anchors is not None:
        return with_pasted_anchors(config, options.anchors, options.anchor_units)
    if options.anchor_units:
        raise InputError("--anchor-units describes --anchors; a config's own anchors are always in pixels")
    return config


def _workers(options: Namespace) -> Workers:
    return Workers(options.jobs, options.scheduler, progress=sys.stderr.isatty())


def _assignment(options: Namespace) -> tuple[float | None, "Gates"]:
    from anchorprep.jobs.assignment import Gates

    rescue_iou = None if options.no_rescue else options.rescue_iou
    return rescue_iou, Gates(options.min_iou, options.min_recall, options.max_skipped)
