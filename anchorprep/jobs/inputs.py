"""What the commands that read sources have in common."""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.jobs.outputs import Output, require_no_input
from anchorprep.readers.parsed import ReadOptions
from anchorprep.readers.sources import has_splits, read_sources
from anchorprep.runtime.workers import Workers
from anchorprep.trainers.base import Needs
from anchorprep.trainers.loading import Detector, with_sources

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
