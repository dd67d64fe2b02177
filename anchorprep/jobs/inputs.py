"""What the commands that read sources have in common."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from anchorprep.annotations import Annotations
from anchorprep.config.model import Config
from anchorprep.detector import with_sources
from anchorprep.jobs.outputs import require_safe_outputs
from anchorprep.readers.parsed import ReadOptions
from anchorprep.readers.sources import read_sources
from anchorprep.runtime.workers import Workers


class Job(Struct, frozen=True):
    sources: list[str]
    config: Config
    options: ReadOptions
    workers: Workers
    on_read: Callable[[Annotations], None]  # told what was read, before the work starts

    def read(self, outputs: Iterable[str | None] = ()) -> tuple[Annotations, Config]:
        """The annotations, and the config completed with their classes and origin. No output may be a source."""
        config = self.config
        options = replace(
            self.options,
            classes=config.classes,
            subset=self.options.subset or config.subset,
            voc_origin=config.voc_origin if self.options.voc_origin is None else self.options.voc_origin,
        )
        annotations = read_sources(self.sources, options, self.workers)
        require_safe_outputs(outputs, (file for source in annotations.sources for file in source.files))
        self.on_read(annotations)
        return annotations, replace(with_sources(config, annotations), subset=options.subset)
