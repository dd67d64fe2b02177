"""Write a data set's targets as shards, unless they are there already."""

import posixpath
from collections.abc import Callable

from msgspec.structs import asdict

from anchorprep.annotations import Annotations
from anchorprep.check.verdict import Gates
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.names import path_text
from anchorprep.runtime.workers import Workers
from anchorprep.shards.changes import is_up_to_date
from anchorprep.shards.destination import Destination
from anchorprep.shards.manifest import BadImage, Manifest, Settings, new_manifest
from anchorprep.shards.write import write_targets, write_with_images
from anchorprep.targets.outcome import Assignment, Outcome, assignment


class Encoded(Assignment, frozen=True, kw_only=True):
    """The result of `encode`. docs/ci.md describes each field."""

    shards: int
    up_to_date: bool
    bad_images: list[BadImage]
    photo_folder: str | None  # that holds all the photos
    failed: list[str]
    trainer: str | None = None  # if the config is a model file


def encode(
    annotations: Annotations,
    config: Config,
    settings: Settings,
    gates: Gates,
    to: Destination,
    workers: Workers,
    tell: Callable[..., None],
) -> Encoded:
    """Commits nothing if a gate fails. `tell` is given a kind of message, and then the messages."""
    settings = settings.read_with(annotations.options)
    if (old := to.existing) and is_up_to_date(to.path, old, annotations, config, settings, workers):
        return _result(old, annotations, gates.failures(old.summary), up_to_date=True)
    to.require_free()
    placed, photos = Placed.of(annotations, config.resizing), None
    if settings.image_format:
        from anchorprep.shards.images import ImageMaker  # which loads OpenCV

        maker = ImageMaker(annotations, placed, config, settings, workers)
        written = write_with_images(placed, maker.images(), config, settings, to)
        photos = maker.finish(tell)
    else:
        written = write_targets(placed, config, settings, to, workers)
    shards, outcome = [shard for shard, _ in written], Outcome.join([outcome for _, outcome in written])
    summary = assignment(photos.applied(annotations) if photos else annotations, config, outcome)
    manifest = new_manifest(annotations, config, settings, summary, shards, photos)
    if not (failed := gates.failures(summary)):
        to.commit(manifest.to_json())
    return _result(manifest, annotations, failed, up_to_date=False)


def _result(manifest: Manifest, annotations: Annotations, failed: list[str], up_to_date: bool) -> Encoded:
    return Encoded(
        **asdict(manifest.summary),
        shards=0 if failed and not up_to_date else len(manifest.shards),
        up_to_date=up_to_date,
        bad_images=manifest.photos.left_out if manifest.photos else [],
        photo_folder=_photo_folder(annotations) if manifest.photos else None,
        failed=failed,
    )


def _photo_folder(annotations: Annotations) -> str:
    shared = posixpath.commonprefix([path for path in annotations.photo_paths() if isinstance(path, str)])
    return path_text(shared.rpartition("/")[0] or "/")
