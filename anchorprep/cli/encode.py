"""Write a data set's targets as shards, unless they are there already."""

from msgspec.structs import asdict

from anchorprep.check.verdict import Gates
from anchorprep.cli.inputs import Job
from anchorprep.detector.placement import Placed
from anchorprep.shards.changes import is_up_to_date
from anchorprep.shards.destination import claim
from anchorprep.shards.manifest import BadImage, Manifest, Settings, new_manifest
from anchorprep.shards.write import write_targets
from anchorprep.targets.outcome import Assignment, assignment


class Encoded(Assignment, frozen=True, kw_only=True):
    shards: int
    up_to_date: bool
    bad_images: list[BadImage]
    failed: list[str]
    trainer: str | None  # if the config is a model file


def encode(job: Job, folder: str, settings: Settings, gates: Gates, overwrite: bool) -> Encoded:
    """Commits nothing if a gate fails."""
    with claim(folder, overwrite) as destination, job.workers:  # workers stop before the output is tidied
        annotations, config = job.read()
        job.warn_about_model(annotations)
        if (old := destination.existing) and is_up_to_date(folder, old, annotations, config, settings, job.workers):
            return _result(job, old, gates.failures(old.summary), up_to_date=True)

        destination.require_free()
        if settings.image_format:
            from anchorprep.shards.write import write_with_images

            shards, outcome, photos = write_with_images(
                annotations, config, settings, destination, job.workers, job.tell
            )
        else:
            placed = Placed.of(annotations, config.resizing)
            shards, outcome, photos = write_targets(placed, config, settings, destination, job.workers)
        summary = assignment(photos.applied(annotations) if photos else annotations, config, outcome)
        manifest = new_manifest(annotations, config, settings, summary, shards, photos)
        if not (failed := gates.failures(summary)):
            destination.commit(manifest.to_json())
    return _result(job, manifest, failed, up_to_date=False)


def _result(job: Job, manifest: Manifest, failed: list[str], up_to_date: bool) -> Encoded:
    return Encoded(
        **asdict(manifest.summary),
        shards=0 if failed and not up_to_date else len(manifest.shards),
        up_to_date=up_to_date,
        bad_images=manifest.photos.left_out if manifest.photos else [],
        failed=failed,
        trainer=job.detector.trainer,
    )
