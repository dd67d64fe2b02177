"""Write shards of targets alone. Each is one task for a worker."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.content import Content, Picture
from anchorprep.shards.destination import Destination
from anchorprep.shards.manifest import Photos, Settings, Shard, shard_file
from anchorprep.targets.outcome import Outcome, assign, shard_starts


class Written(NamedTuple):
    shards: list[Shard]
    outcome: Outcome
    photos: Photos | None = None


def write_targets(placed: Placed, config: Config, settings: Settings, to: Destination, workers: Workers) -> Written:
    starts = shard_starts(placed.rows.box_count, settings.shard_size)
    files = list(map(shard_file, range(len(starts))))
    tasks = (
        partial(_encode_shard, part, config, settings.rescue_iou, file, to.place_for(file, workers.are_remote))
        for file, part in zip(files, placed.split(starts))
    )
    shards, outcomes = [], []
    for shard, data, outcome in workers.run(tasks, len(starts), "encoding"):
        to.add(shard.file, data)
        shards.append(shard)
        outcomes.append(outcome)
    return Written(shards, Outcome.join(outcomes))


def _encode_shard(
    placed: Placed, config: Config, rescue_iou: float | None, name: str, place: str | None
) -> tuple[Shard, bytes | None, Outcome]:
    """Writes the shard to `place`, or else returns its bytes."""
    encoder, memory = ShardEncoder(config, rescue_iou, has_pictures=False), io.BytesIO()
    with storage.new_file(place) if place else nullcontext(memory) as file:
        shard = encoder.write(file, name, [(placed, ())])
    return shard, None if place else memory.getvalue(), Outcome.join(encoder.outcomes)


class ShardEncoder:
    """Assigns boxes as it writes them, and keeps what became of each."""

    def __init__(self, config: Config, rescue_iou: float | None, has_pictures: bool) -> None:
        self._config, self._rescue_iou, self._has_pictures = config, rescue_iou, has_pictures
        self.outcomes: list[Outcome] = []

    def write(self, file: BinaryIO, name: str, parts: Iterable[tuple[Placed, Sequence[Picture]]]) -> Shard:
        """A part that has pictures must fit in one row group."""
        from anchorprep.shards.parquet import write_shard  # these load pyarrow, which is best done beside the workers
        from anchorprep.shards.schema import schema_for
        from anchorprep.shards.table import to_table

        schema = schema_for(self._config, self._has_pictures)

        def row_groups() -> Iterator[Any]:
            for placed, pictures in parts:
                for group, targets, outcome in assign(placed, self._config, self._rescue_iou):
                    self.outcomes.append(outcome)
                    yield to_table(Content.of(group, targets, outcome.reason), schema, pictures)

        return write_shard(file, name, schema, row_groups())
