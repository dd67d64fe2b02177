"""What the commands that read sources have in common."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from anchorprep.annotations import Annotations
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
from anchorprep.cli.outputs import Output, require_no_input
from anchorprep.config_files import Detector, load_detector, with_sources
from anchorprep.detector.config import Config
from anchorprep.detector.placement import parse_size
from anchorprep.errors import InputError
from anchorprep.readers.parsed import ReadOptions
from anchorprep.readers.sources import has_splits, read_sources
from anchorprep.runtime.workers import Workers
from anchorprep.shards.manifest import Settings
from anchorprep.targets.matchers.greedy import rescue_floor
from anchorprep.trainers.base import Needs, Paste

_SKIPS_NAMED = 5


class Job(Struct, frozen=True):
    sources: list[str]
    detector: Detector
    options: ReadOptions
    workers: Workers
    tell: Callable[[str, str], None]  # given the kind and the text of each warning, as it arises

    def read(self, outputs: Sequence[Output] = (), allow_new_classes: bool = False) -> tuple[Annotations, Config]:
        """The annotations, and the config completed with their classes and origin. No output may be a source."""
        options = replace(self._options_for(self.detector.config), allow_new_classes=allow_new_classes)
        self._tell_findings(annotations := self._read(self.sources, options, outputs))
        return annotations, replace(with_sources(self.detector.config, annotations), subset=options.subset)

    def warn_about_model(self, annotations: Annotations, mending: Needs | None = None) -> None:
        """Where a model file would not train on this data, but for what the command is `mending`."""
        if not (model := self.detector.model):
            return
        for warning in () if mending else model.warnings:
            self.tell("warning", f"{model.path}: {warning}")
        if model.class_count not in (None, len(annotations.classes)) and not (mending and mending.classes):
            counts = f"has {model.class_count} classes, but the data has {len(annotations.classes)}"
            self.tell("warning", f"{model.path}: {counts}")

    def read_val(self, sources: list[str], config: Config, outputs: Sequence[Output]) -> Annotations:
        """Another split, with the class indices of the first. Of a data file with splits, it is the one named val."""
        split = "val" if all(map(has_splits, sources)) else None
        options = replace(self._options_for(config), allow_new_classes=True, split=split)
        self._tell_findings(annotations := self._read(sources, options, outputs))
        return annotations

    def _tell_findings(self, annotations: Annotations) -> None:
        for warning in annotations.warnings:
            self.tell("warning", warning)
        faults = list(islice(annotations.skipped.faults(), _SKIPS_NAMED + 1))
        for fault in faults[:_SKIPS_NAMED]:
            self.tell("skipped", fault)
        if len(faults) > _SKIPS_NAMED:
            self.tell("skipped", "and more; `anchorprep check --report` lists them all")

    def _options_for(self, config: Config) -> ReadOptions:
        return replace(
            self.options,
            classes=config.classes,
            subset=self.options.subset or config.subset,
            voc_origin=config.voc_origin if self.options.voc_origin is None else self.options.voc_origin,
        )

    def _read(self, sources: list[str], options: ReadOptions, outputs: Sequence[Output]) -> Annotations:
        annotations = read_sources(sources, options, self.workers)
        require_no_input(outputs, (file for source in annotations.sources for file in source.files))
        return annotations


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
