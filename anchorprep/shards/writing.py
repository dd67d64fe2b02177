"""Some images → one shard. This is the task that `encode` gives to its workers."""

from collections.abc import Iterator
from hashlib import sha256

from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.detector.stored import config_hash
from anchorprep.runtime import storage
from anchorprep.shards.content import Content
from anchorprep.shards.manifest import Shard
from anchorprep.targets.outcome import Outcome, assign


def encode_shard(
    placed: Placed, config: Config, rescue_iou: float | None, file: str, place: str | None
) -> tuple[Shard, bytes | None, Outcome]:
    """Writes the shard to `place`, or else returns its bytes."""
    from anchorprep.shards.parquet import shard_bytes

    outcomes = []

    def row_groups() -> Iterator[Content]:
        for group, targets, outcome in assign(placed, config, rescue_iou):
            outcomes.append(outcome)
            yield Content.of(group, targets)

    data = shard_bytes(row_groups(), config_hash(config))
    if place:
        storage.write_unread(place, data)
    shard = Shard(file, len(placed.rows.box_count), len(data), sha256(data).hexdigest())
    return shard, None if place else bytes(data), Outcome.join(outcomes)
