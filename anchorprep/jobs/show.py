"""Draw one image of an encoded folder."""

import numpy as np

from anchorprep.annotations import Summary
from anchorprep.arrays import Array
from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.jobs.inputs import require_safe_outputs
from anchorprep.readers.images import ImageIndex, open_image, require_images_folder
from anchorprep.report import picture, plots
from anchorprep.report.formats import picture_format
from anchorprep.resize import resize_image
from anchorprep.shards.manifest import read_manifest
from anchorprep.shards.parquet import read_shard
from anchorprep.shards.schema import group_offsets, lists_of
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import Targets


def show(folder: str, image_id: str, source: int | None, images: str | None, output: str) -> Summary:
    file_format, manifest = picture_format(output), read_manifest(folder)
    found = []
    for shard in manifest.shards:
        columns = read_shard(folder, manifest, shard)
        matches = (columns["image_id"] == image_id) & (source is None or columns["source"] == source)
        found += [(columns, int(row)) for row in np.flatnonzero(matches)]
        if found and (source is not None or len(manifest.sources) == 1):
            break
    if not found:
        raise InputError(
            f"{folder}: has no such image id as {image_id!r}; its ids look like {columns['image_id'][0]!r}"
        )
    if len(found) > 1:
        choices = " or ".join(f"--source {columns['source'][row]}" for columns, row in found)
        raise InputError(f"{folder}: several sources have the image id {image_id!r}; pass {choices}")
    columns, row = found[0]
    require_images_folder(images)

    file_name = columns["file_name"][row]
    nearby = [storage.join(base, name) for base in (".", storage.parent(folder)) for name in ("images", "JPEGImages")]
    index = ImageIndex([images], images) if images else ImageIndex(nearby, ".")
    photo = index.find_one(file_name) if file_name else None
    require_safe_outputs([output], filter(None, [photo]))
    targets = Targets.from_columns(lists_of(columns, group_offsets(columns), np.array([row])))
    pixels = _input_pixels(photo, (int(columns["width"][row]), int(columns["height"][row])), manifest.config)
    figure = picture.draw(file_name or image_id, pixels, targets, Encoder(manifest.config), manifest.classes)
    storage.write_atomic(output, plots.render(figure, file_format))
    return {"file_name": file_name, "photo": photo, "boxes": len(targets.box_code), "targets": len(targets.tx)}


def _input_pixels(path: str | None, size: tuple[int, int], config: Config) -> Array:
    """The photo as the network sees it; without one, a blank of its proportions."""
    from PIL import Image, ImageOps

    if path is None:
        scale = min(2048 / max(size), 1)
        photo = Image.new("RGB", (max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)), "white")
    else:
        try:
            with open_image(path) as image:
                photo = ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError(f"{path}: not a readable image ({error})") from None
    return resize_image(np.asarray(photo), config.size, config.resize, fill=200)
