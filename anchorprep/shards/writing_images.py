"""Write shards that hold images. Workers make the pictures, and this process packs them in order.

So the cuts, which go by bytes, fall in the same places whatever the workers, and few pictures are ever in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np

from anchorprep import limits
from anchorprep.annotations import Annotations
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Placed
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers
from anchorprep.shards.content import Picture
from anchorprep.shards.destination import Destination
from anchorprep.shards.manifest import BadImage, Photos, Settings, shard_file
from anchorprep.shards.pictures import make_pictures, photos_hash
from anchorprep.shards.writing import ShardEncoder, Written
from anchorprep.targets.outcome import ROW_GROUP_IMAGES, Outcome, shard_starts

_ROW_GROUP_BYTES, _SHARD_BYTES = 4 * limits.MIB, 256 * limits.MIB  # of pictures


class _RowGroup(NamedTuple):
    shard: int
    images: list[int]
    pictures: list[Picture]


def write_with_images(
    annotations: Annotations,
    config: Config,
    settings: Settings,
    to: Destination,
    workers: Workers,
    tell: Callable[[str, str], None],
) -> Written:
    """`tell` is given each bad photo. Unless those are to be skipped, they end the run once all have been named."""
    placed, digests, bad = Placed.of(annotations, config.resizing), [], []

    def good_pictures() -> Iterator[tuple[int, Picture]]:
        for row, made in enumerate(make_pictures(annotations, placed, settings.image_format or "auto", workers)):
            digests.append(made.digest)
            if made.picture is None:
                tell("skipped" if settings.skip_bad_images else "bad image", made.message)
                bad.append(BadImage(int(annotations.source[row]), annotations.image_id[row], made.reason))
            elif settings.skip_bad_images or not bad:
                yield row, made.picture

    encoder, shards = ShardEncoder(config, settings.rescue_iou, has_pictures=True), []
    most_images = shard_starts(annotations.box_count, settings.shard_size).step
    for number, groups in groupby(_row_groups(good_pictures(), most_images), lambda group: group.shard):
        name, parts = shard_file(number), ((placed.take(np.array(group.images)), group.pictures) for group in groups)
        with storage.new_file(cast(str, to.place_for(name, from_any_machine=False))) as file:
            shards.append(encoder.write(file, name, parts))
        to.add(name, None)

    photos = Photos(photos_hash(digests), bad)
    if bad and (not settings.skip_bad_images or photos.applied(annotations).box_ignored.all()):
        way_out = (
            "as no box is left without them"
            if settings.skip_bad_images
            else "or pass --skip-bad-images to leave them out"
        )
        raise InputError(
            f"{len(bad):,} of {len(digests):,} photos cannot be used, so nothing was written; mend them or point "
            f"--images at their folder, {way_out}"
        )
    return Written(shards, Outcome.join(encoder.outcomes), photos)


def _row_groups(pictures: Iterable[tuple[int, Picture]], most_images: int) -> Iterator[_RowGroup]:
    group = _RowGroup(0, [], [])
    group_bytes = shard_bytes = shard_images = 0
    for image, picture in pictures:
        group.images.append(image)
        group.pictures.append(picture)
        group_bytes, shard_bytes = group_bytes + len(picture.data), shard_bytes + len(picture.data)
        shard_images += 1
        ends_shard = shard_bytes >= _SHARD_BYTES or shard_images == most_images
        if ends_shard or group_bytes >= _ROW_GROUP_BYTES or len(group.images) == ROW_GROUP_IMAGES:
            yield group
            group, group_bytes = _RowGroup(group.shard + ends_shard, [], []), 0
        if ends_shard:
            shard_bytes = shard_images = 0
    if group.images:
        yield group
