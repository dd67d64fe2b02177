"""Write a data set's targets as shards."""

from collections.abc import Iterator
from functools import partial
from hashlib import sha256

from msgspec.structs import asdict

from anchorprep.annotations import Rows, Summary
from anchorprep.arrays import Array
from anchorprep.config.model import Config
from anchorprep.files import storage
from anchorprep.jobs.assignment import Gates, Outcome, assign, shard_starts
from anchorprep.jobs.inputs import Job
from anchorprep.shards.manifest import (
    FORMAT,
    FORMAT_VERSION,
    Manifest,
    Settings,
    Shard,
    SourceRecord,
    config_hash,
    shard_file,
)
from anchorprep.shards.output import claim


def encode(
    job: Job, folder: str, rescue_iou: float | None, gates: Gates, shard_size: int | None, overwrite: bool
) -> Summary:
    """Commits nothing if a gate fails."""
    with claim(folder, overwrite) as output, job.workers:  # workers stop before the output is tidied
        annotations, config = job.read()
        starts = shard_starts(annotations.box_count, shard_size)
        tasks = (
            partial(_encode_shard, rows, config, rescue_iou, shard_file(number), output.url_for(shard_file(number)))
            for number, rows in enumerate(annotations.split(starts))
        )
        shards, outcomes = [], []
        for shard, data, outcome in job.workers.run(tasks, len(starts), "encoding"):
            if data is not None:
                output.add(shard.file, data)
            shards.append(shard)
            outcomes.append(outcome)

        summary = Outcome.join(outcomes).summary(annotations, config)
        if not (failed := gates.failures(summary)):
            sources = [
                SourceRecord(source.format, digest, source.voc_origin, source.category_ids)
                for source, digest in zip(annotations.sources, annotations.source_hashes())
            ]
            manifest = Manifest(
                format=FORMAT,
                format_version=FORMAT_VERSION,
                config=config,
                config_hash=config_hash(config),
                classes=annotations.classes,
                settings=Settings(rescue_iou, job.options.split, job.options.image_size, job.options.difficult),
                summary=summary,
                sources=sources,
                shards=shards,
            )
            output.commit(manifest.to_json())
    return summary | {"shards": 0 if failed else len(shards), "failed": failed}


def _encode_shard(
    rows: Rows, config: Config, rescue_iou: float | None, file: str, url: str | None
) -> tuple[Shard, bytes | None, Outcome]:
    """Writes the shard to `url`, or else returns its bytes."""
    from anchorprep.shards.parquet import shard_bytes

    outcomes = []

    def row_groups() -> Iterator[dict[str, Array]]:
        for group, targets, outcome in assign(rows, config, rescue_iou):
            outcomes.append(outcome)
            (scale_x, scale_y), (pad_x, pad_y) = group.placement(config.size, config.resize)
            yield (
                asdict(group) | vars(targets) | {"scale_x": scale_x, "scale_y": scale_y, "pad_x": pad_x, "pad_y": pad_y}
            )

    data = shard_bytes(row_groups(), config_hash(config))
    if url:
        storage.write_atomic(url, data)
    shard = Shard(file, len(rows.box_count), len(data), sha256(data).hexdigest())
    return shard, None if url else data, Outcome.join(outcomes)
