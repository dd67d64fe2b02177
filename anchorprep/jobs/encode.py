"""Write a data set's targets as shards, unless they are there already."""

from functools import partial

from msgspec.structs import asdict

from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.jobs.inputs import Job
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.gates import Gates
from anchorprep.shards.destination import Destination, claim
from anchorprep.shards.freshness import is_up_to_date
from anchorprep.shards.manifest import Settings, Shard, new_manifest, shard_file
from anchorprep.shards.writing import encode_shard
from anchorprep.targets.outcome import Outcome, shard_starts
from anchorprep.targets.summary import Assignment, assignment


class Encoded(Assignment, frozen=True, kw_only=True):
    shards: int
    up_to_date: bool
    failed: list[str]


def encode(
    job: Job, folder: str, rescue_iou: float | None, gates: Gates, shard_size: int | None, overwrite: bool
) -> Encoded:
    """Commits nothing if a gate fails."""
    settings = Settings(rescue_iou, job.options.split, job.options.image_size, job.options.difficult)
    with claim(folder, overwrite) as destination, job.workers:  # workers stop before the output is tidied
        annotations, config = job.read()
        starts = shard_starts(annotations.box_count, shard_size)
        if (old := destination.existing) and is_up_to_date(
            folder, old, annotations, config, settings, starts, job.workers
        ):
            failed = gates.failures(old.summary)
            return Encoded(**asdict(old.summary), shards=len(old.shards), up_to_date=True, failed=failed)

        destination.require_free()
        shards, outcome = _write_shards(annotations, config, rescue_iou, starts, destination, job.workers)
        summary = assignment(annotations, config, outcome)
        if not (failed := gates.failures(summary)):
            destination.commit(new_manifest(annotations, config, settings, summary, shards).to_json())
    return Encoded(**asdict(summary), shards=0 if failed else len(shards), up_to_date=False, failed=failed)


def _write_shards(
    annotations: Annotations,
    config: Config,
    rescue_iou: float | None,
    starts: range,
    destination: Destination,
    workers: Workers,
) -> tuple[list[Shard], Outcome]:
    files = list(map(shard_file, range(len(starts))))
    tasks = (
        partial(encode_shard, placed, config, rescue_iou, file, destination.place_for(file, workers.are_remote))
        for file, placed in zip(files, Placed.of(annotations, config.resizing).split(starts))
    )
    shards, outcomes = [], []
    for shard, data, outcome in workers.run(tasks, len(starts), "encoding"):
        destination.add(shard.file, data)
        shards.append(shard)
        outcomes.append(outcome)
    return shards, Outcome.join(outcomes)
