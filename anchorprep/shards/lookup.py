"""Find one image in an encoded folder."""

from typing import NamedTuple

import numpy as np

from anchorprep.errors import InputError
from anchorprep.shards.content import Content, group_offsets, take_images
from anchorprep.shards.manifest import Manifest, Shard
from anchorprep.shards.parquet import read_shard


class Found(NamedTuple):
    content: Content  # of that image alone
    shard: Shard
    row: int


def find_image(folder: str, manifest: Manifest, image_id: str, source: int | None) -> Found:
    found = []
    for shard in manifest.shards:
        content = read_shard(folder, manifest, shard)
        images, columns = content.images, content.columns()
        for row in np.flatnonzero((images.image_id == image_id) & (source is None or images.source == source)):
            alone = take_images(manifest.config, columns, group_offsets(columns), np.array([row]))
            found.append(Found(alone, shard, int(row)))
        if found and (source is not None or len(manifest.sources) == 1):
            break
    if not found:
        raise InputError(f"{folder}: has no such image id as {image_id!r}; its ids look like {images.image_id[0]!r}")
    if len(found) > 1:
        choices = " or ".join(f"--source {each.content.images.source[0]}" for each in found)
        raise InputError(f"{folder}: several sources have the image id {image_id!r}; pass {choices}")
    return found[0]
