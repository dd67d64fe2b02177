"""The options that several commands share, in groups. Each group turns its values into what the library takes."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from msgspec.structs import replace
from typer import Argument, BadParameter, Option

from anchorprep.annotations import Annotations, Exif, ReadOptions
from anchorprep.arguments import fraction
from anchorprep.check.verdict import Gates
from anchorprep.cli.text import tell
from anchorprep.config_files import Detector, load_detector, with_sources
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Resize, parse_size
from anchorprep.detector.rules import validate
from anchorprep.detector.yaml_form import preset_names
from anchorprep.errors import InputError
from anchorprep.names import canonical
from anchorprep.readers.sources import read_sources
from anchorprep.runtime.workers import Workers
from anchorprep.targets.matchers.greedy import rescue_floor
from anchorprep.trainers.base import Paste

CONFIG_HELP = (
    "A darknet .cfg, a YOLOv5 or v7 model YAML, an anchorprep config, an encoded folder, or a preset: "
    f"{', '.join(preset_names())}."
)
_SKIPS_NAMED = 5

# An option under each of the headings of --help
detector_option = partial(Option, rich_help_panel="The detector")
output_option = partial(Option, rich_help_panel="Output")
reading_option = partial(Option, rich_help_panel="Reading the annotations")
photo_option = partial(Option, rich_help_panel="Photos")
gate_option = partial(Option, rich_help_panel="Gates for CI")
worker_option = partial(Option, rich_help_panel="Workers")

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="A COCO file, a VOC folder or split list, or a YOLO folder, data YAML or .data file; local or s3://.",
    ),
]
Folder = Annotated[str, Argument(metavar="DIR", help="An encoded folder.")]
ConfigName = Annotated[str, detector_option("-c", "--config", metavar="CONFIG", help=CONFIG_HELP)]
KeepAnchors = Annotated[
    bool, detector_option("--keep-anchors", help="Use fitted anchors at another size or resize mode.")
]
Overwrite = Annotated[
    bool, output_option("--overwrite", help="Replace a file that is of another kind than the output.")
]
Markdown = Annotated[
    str | None, output_option("--markdown", metavar="FILE", help="Write a summary, or add it to a CI job's page.")
]
AsJson = Annotated[bool, output_option("--json", help="Print one JSON summary on stdout, and nothing else.")]


@dataclass(frozen=True)
class DetectorOptions:
    size: Annotated[
        str | None, detector_option(metavar="WxH", help="The network's input: 416, or 608x352 with the width first.")
    ] = None
    resize: Annotated[Resize | None, detector_option(help="How photos are fitted to the input.")] = None
    anchors: Annotated[
        str | None, detector_option(metavar="TEXT", help="Anchors pasted from a trainer, in place of the config's.")
    ] = None
    anchor_units: Annotated[
        Literal["pixels", "cells"] | None, detector_option(help="The units of --anchors; pixels by default.")
    ] = None
    strides: Annotated[
        str | None,
        detector_option(metavar="8,16,32", help="A model file's strides, in its order, if its layers hide them."),
    ] = None
    darknet: Annotated[
        Literal["alexeyab", "pjreddie"] | None,
        detector_option(help="The fork that a .cfg is for; AlexeyAB's by default."),
    ] = None

    def load(self, name: str, *, keep_anchors: bool = False, is_for_fitting: bool = False) -> Detector:
        if self.anchor_units and self.anchors is None:
            raise InputError("--anchor-units describes --anchors; a config's own anchors are always in pixels")
        return load_detector(
            name,
            self.size,
            self.resize,
            None if self.strides is None else _stride_list(self.strides),
            None if self.anchors is None else Paste(self.anchors, self.anchor_units),
            darknet=self.darknet,
            keep_anchors=keep_anchors,
            is_for_fitting=is_for_fitting,
        )


@dataclass(frozen=True)
class ReadingOptions:
    classes: Annotated[str | None, reading_option(metavar="A,B", help="Keep these classes alone.")] = None
    split: Annotated[
        str | None, reading_option(metavar="NAME", help="The split of a data YAML or .data file; train by default.")
    ] = None
    voc_origin: Annotated[
        int | None,
        reading_option(
            min=0, max=1, metavar="0|1", help="What VOC corners count from; told from the boxes by default."
        ),
    ] = None
    difficult: Annotated[bool, reading_option("--difficult", help="Train on VOC's difficult boxes.")] = False
    crowd: Annotated[
        bool, reading_option("--crowd", help="Train on COCO's crowd boxes, such as CVAT's brushed objects.")
    ] = False
    force: Annotated[
        bool, reading_option("--force", help="Go on even if over half the boxes or images are skipped.")
    ] = False
    images: Annotated[
        str | None, photo_option(metavar="DIR", help="Where the photos are, for --with-images and for missing sizes.")
    ] = None
    image_size: Annotated[
        str | None, photo_option(metavar="WxH", help="One size for all photos whose size the annotations lack.")
    ] = None

    exif: Annotated[
        Exif | None, photo_option(help="ignore if the boxes were drawn on the stored pixels, not the turned photo.")
    ] = None
    pixel_range: Annotated[
        str | None, photo_option(metavar="LOW,HIGH", help="The values that become 0 and 255, in photos of over 8 bits.")
    ] = None

    def words(self) -> list[str]:
        """These options as they would be typed."""
        given = {
            f"--{name.replace('_', '-')}": value
            for name, value in vars(self).items()
            if value is not None and value is not False
        }
        return [
            word for option, value in given.items() for word in ([option] if value is True else [option, str(value)])
        ]

    def complete(self, config: Config, annotations: Annotations) -> Config:
        """The config with the classes that were read, and with those of these options that configs hold."""
        config = with_sources(config, annotations)
        if self.pixel_range is None:
            return config
        try:
            low, high = map(float, self.pixel_range.split(","))
        except ValueError:
            raise InputError(f"--pixel-range: {self.pixel_range!r} is not two numbers, such as 0,4095") from None
        return validate(replace(config, pixel_range=(low, high)), "--pixel-range")

    def read(
        self, sources: Sequence[str], config: Config, workers: Workers, allow_new_classes: bool = False
    ) -> Annotations:
        """Read with these options, and with the config's keys where they are silent. Findings go to stderr."""
        options = ReadOptions(
            classes=config.classes,
            allow_new_classes=allow_new_classes,
            subset=config.subset if self.classes is None else _class_names(self.classes),
            images=self.images,
            image_size=None if self.image_size is None else parse_size(self.image_size),
            split=self.split,
            voc_origin=config.voc_origin if self.voc_origin is None else self.voc_origin,
            difficult=self.difficult,
            crowd=self.crowd,
            exif=self.exif or config.exif,
            force=self.force,
        )
        annotations = read_sources(sources, options, workers)
        tell("warning", *annotations.warnings)
        tell("note", *annotations.notes)
        faults = list(islice(annotations.skipped.faults(), _SKIPS_NAMED + 1))
        tell("skipped", *faults[:_SKIPS_NAMED])
        if len(faults) > _SKIPS_NAMED:
            tell("skipped", "and more; `anchorprep check --report` lists them all")
        return annotations


@dataclass(frozen=True)
class WorkerOptions:
    jobs: Annotated[
        int | None,
        worker_option(
            "-j",
            "--jobs",
            min=1,
            max=1024,
            metavar="N",
            help="Processes; by default all cores, or none for small inputs.",
        ),
    ] = None
    scheduler: Annotated[str | None, worker_option(metavar="tcp://HOST:PORT", help="Use a Dask cluster instead.")] = (
        None
    )

    def workers(self) -> Workers:
        return Workers(self.jobs, self.scheduler, progress=True)


@dataclass(frozen=True)
class RescueOptions:
    rescue: Annotated[
        bool | None,
        detector_option("--rescue/--no-rescue", help="Give a free slot to boxes that would be lost; off by default."),
    ] = None
    rescue_iou: Annotated[
        float | None, detector_option(min=0, max=1, metavar="X", help="Rescue boxes down to this IoU; 0.2 by default.")
    ] = None

    def floor(self) -> float | None:
        return rescue_floor(self.rescue, self.rescue_iou)


@dataclass(frozen=True)
class GateOptions:
    min_iou: Annotated[
        float | None, gate_option(min=0, max=1, metavar="X", help="Exit with 1 below this mean IoU.")
    ] = None
    min_recall: Annotated[
        float | None, gate_option(min=0, max=1, metavar="X", help="Exit with 1 below this recall.")
    ] = None
    max_skipped: Annotated[
        int | None, gate_option(min=0, metavar="N", help="Exit with 1 if more boxes than this are skipped.")
    ] = None

    def gates(self, fail_on_refit: bool = False) -> Gates:
        for name, share in (("--min-iou", self.min_iou), ("--min-recall", self.min_recall)):
            fraction(share or 0, name)  # NaN is within any range, and would pass any gate
        return Gates(self.min_iou, self.min_recall, self.max_skipped, fail_on_refit)


def _stride_list(text: str) -> list[int]:
    if not re.fullmatch(r"[\s,]*(\d{1,7}([\s,]+|$))+", text):
        raise BadParameter(f"{text!r} is not whole numbers such as 8,16,32", param_hint="--strides")
    return list(map(int, re.findall(r"\d+", text)))


def _class_names(text: str) -> tuple[str, ...]:
    names = [canonical(name) for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not any(names):
        raise BadParameter("give class names with commas between them", param_hint="--classes")
    return tuple(dict.fromkeys(filter(None, names)))
