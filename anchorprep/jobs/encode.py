"""Write a data set's targets as shards."""

from functools import partial

from msgspec.structs import asdict

from anchorprep.jobs.inputs import Job
from anchorprep.scoring.assignment import Outcome, shard_starts
from anchorprep.scoring.figures import Assignment, assignment
from anchorprep.scoring.gates import Gates
from anchorprep.shards.manifest import Settings, new_manifest, shard_file
from anchorprep.shards.output import claim
from anchorprep.shards.writing import encode_shard


class Encoded(Assignment, frozen=True, kw_only=True):
    shards: int
    failed: list[str]


def encode(
    job: Job, folder: str, rescue_iou: float | None, gates: Gates, shard_size: int | None, overwrite: bool
) -> Encoded:
    """Commits nothing if a gate fails."""
    settings = Settings(rescue_iou, job.options.split, job.options.image_size, job.options.difficult)
    with claim(folder, overwrite) as output, job.workers:  # workers stop before the output is tidied
        annotations, config = job.read()
        starts = shard_starts(annotations.box_count, shard_size)
        tasks = (
            partial(encode_shard, placed, config, rescue_iou, shard_file(number), output.url_for(shard_file(number)))
            for number, placed in enumerate(annotations.placed(config.resizing).split(starts))
        )
        shards, outcomes = [], []
        for shard, data, outcome in job.workers.run(tasks, len(starts), "encoding"):
            if data is not None:
                output.add(shard.file, data)
            shards.append(shard)
            outcomes.append(outcome)

        summary = assignment(annotations, config, Outcome.join(outcomes))
        if not (failed := gates.failures(summary)):
            output.commit(new_manifest(annotations, config, settings, summary, shards).to_json())
    return Encoded(**asdict(summary), shards=0 if failed else len(shards), failed=failed)
