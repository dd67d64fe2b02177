"""Find one image in an encoded folder."""

import numpy as np

from anchorprep.errors import InputError
from anchorprep.shards.content import Content
from anchorprep.shards.manifest import Manifest
from anchorprep.shards.parquet import read_shard
from anchorprep.shards.schema import group_offsets, take_images


def find_image(folder: str, manifest: Manifest, image_id: str, source: int | None) -> Content:
    found = []
    for shard in manifest.shards:
        content = read_shard(folder, manifest, shard)
        images, columns = content.images, content.columns()
        rows = np.flatnonzero((images.image_id == image_id) & (source is None or images.source == source))
        found += [take_images(manifest.config, columns, group_offsets(columns), np.array([row])) for row in rows]
        if found and (source is not None or len(manifest.sources) == 1):
            break
    if not found:
        raise InputError(f"{folder}: has no such image id as {image_id!r}; its ids look like {images.image_id[0]!r}")
    if len(found) > 1:
        choices = " or ".join(f"--source {image.images.source[0]}" for image in found)
        raise InputError(f"{folder}: several sources have the image id {image_id!r}; pass {choices}")
    return found[0]
