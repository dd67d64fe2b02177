"""Write a data set as shards: not at all if they are there already, and with the earlier images that serve."""

import posixpath
from collections.abc import Callable

from msgspec.structs import asdict, replace

from anchorprep.annotations import Annotations
from anchorprep.check.verdict import Gates
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.names import path_text, some_of
from anchorprep.runtime.workers import Workers
from anchorprep.shards.changes import Changes, Earlier, changes_since, is_up_to_date, read_earlier
from anchorprep.shards.destination import Destination
from anchorprep.shards.manifest import BadImage, Manifest, Settings, new_manifest, read_manifest
from anchorprep.shards.write import write_targets, write_with_images
from anchorprep.targets.outcome import Assignment, Outcome, assignment

Tell = Callable[..., None]  # takes a kind of message, such as "note", and then the messages


class Encoded(Assignment, frozen=True, kw_only=True):
    """The result of `encode`. docs/ci.md describes each field."""

    shards: int
    up_to_date: bool
    bad_images: list[BadImage]
    photo_folder: str | None  # that holds all the photos
    reused_images: int = 0
    changes: Changes | None = None  # since the earlier shards, if there are any
    failed: list[str]
    trainer: str | None = None  # if the config is a model file


def encode(
    annotations: Annotations,
    config: Config,
    settings: Settings,
    gates: Gates,
    to: Destination,
    reuse: str | None,
    workers: Workers,
    tell: Tell,
) -> Encoded:
    """The earlier shards are those in `reuse`, or else those that are replaced. A failed gate commits nothing."""
    settings = settings.read_with(annotations.options)
    if (old := to.existing) and is_up_to_date(to.path, old, annotations, config, settings, workers):
        return _result(old, annotations, gates.failures(old.summary), up_to_date=True)
    to.require_free()
    earlier = _open_earlier(folder, workers, tell) if (folder := reuse or (to.path if old else None)) else None

    placed, photos, hashes, reused = Placed.of(annotations, config.resizing), None, [], 0
    if settings.image_format:
        from anchorprep.shards.images import ImageMaker  # which loads OpenCV

        maker = ImageMaker(annotations, placed, config, settings, workers)
        if earlier and (obstacle := maker.reuse(earlier)):
            tell("note", f"{earlier.folder}: none of its images is reused, as {obstacle}")
        written = write_with_images(placed, maker.images(), config, settings, to)
        photos, hashes, reused = maker.finish(tell), maker.stored_hashes(), maker.reused
    else:
        written = write_targets(placed, config, settings, to, workers)

    stored = photos.applied(annotations) if photos else annotations
    summary = assignment(stored, config, Outcome.join([outcome for _, outcome in written]))
    manifest = new_manifest(annotations, config, settings, summary, [shard for shard, _ in written], photos)
    changes = changes_since(earlier, stored, hashes, summary.recall) if earlier else None
    if not (failed := gates.failures(summary)):
        to.commit(manifest.to_json())
    return replace(_result(manifest, annotations, failed, up_to_date=False), reused_images=reused, changes=changes)


def _open_earlier(folder: str, workers: Workers, tell: Tell) -> Earlier | None:
    """A job's first run has none, and a cache may come back damaged. Neither is a fault."""
    try:
        earlier = read_earlier(folder, read_manifest(folder), workers)
    except InputError as error:
        tell("note", f"passed over the earlier shards: {str(error).rpartition('; ')[0] or error}")
        return None
    if damaged := [shard.file for shard, snapshot in zip(earlier.manifest.shards, earlier.snapshots) if not snapshot]:
        tell("note", f"{folder}: passed over damaged shards, so changes are not listed: {some_of(damaged)}")
    return earlier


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
