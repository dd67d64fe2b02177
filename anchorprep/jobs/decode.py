"""Turn shards back into COCO JSON, in source pixels."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec
import numpy as np

from anchorprep.annotations import Summary
from anchorprep.arrays import Array
from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.jobs.inputs import require_safe_outputs
from anchorprep.jobs.stored import decoded_boxes, source_xywh
from anchorprep.shards.manifest import Manifest, read_manifest
from anchorprep.shards.parquet import read_shard
from anchorprep.targets.encoder import Encoder
from anchorprep.targets.result import Status, Targets

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_INFO = {"description": "Decoded by anchorprep"}


class _Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: int | str
    category_id: int | str
    bbox: list[float]
    area: float
    iscrowd: int
    status: str


def decode(folder: str, output: str, only_targets: bool, overwrite: bool) -> Summary:
    """Boxes with a target are decoded from it. Lost and ignored ones are copied, unless only_targets is set."""
    require_safe_outputs([output])
    if not overwrite and storage.is_file(output):
        _require_decoded(output)
    manifest = read_manifest(folder)
    images, category_ids, numbers = _images(folder, manifest), _category_ids(manifest), count(1)
    categories = [{"id": own_id, "name": name} for own_id, name in zip(category_ids, manifest.classes)]

    def text() -> Iterator[bytes]:
        yield msgspec.json.encode({"info": _INFO, "images": images, "categories": categories})[:-1]
        yield b',"annotations":['
        separator = b""
        for boxes in _boxes(folder, manifest, only_targets):
            annotations = [
                _Annotation(next(numbers), images[row]["id"], category_ids[index], *details)
                for row, index, *details in zip(*(column.tolist() for column in boxes))
            ]
            if annotations:
                yield separator + msgspec.json.encode(annotations)[1:-1]
                separator = b","
        yield b"]}"

    storage.write_atomic(output, text())
    return {"images": len(images), "boxes": next(numbers) - 1, "classes": list(manifest.classes)}


def _boxes(folder: str, manifest: Manifest, only_targets: bool) -> Iterator[tuple[Array, ...]]:
    """For each shard: its boxes' image row, class index, bbox, area, crowd flag and status."""
    encoder, first_image = Encoder(manifest.config), 0
    for shard in manifest.shards:
        columns = read_shard(folder, manifest, shard)
        targets = Targets.from_columns(columns)
        rows, decoded = decoded_boxes(encoder, targets, np.arange(len(targets.tx)))
        xyxy = targets.box_xyxy.copy()
        xyxy[rows] = decoded
        kept = rows if only_targets else np.arange(len(xyxy))
        image, crowd = targets.box_image[kept], (targets.box_code[kept] == Status.IGNORED).astype(int)
        xywh = source_xywh(columns, image, xyxy[kept]).round(3)
        area = (xywh[:, 2] * xywh[:, 3]).round(3)
        yield image + first_image, targets.box_class[kept], xywh, area, crowd, targets.box_status[kept]
        first_image += shard.rows


def _require_decoded(path: str) -> None:
    """The manifest holds no paths, so any file that decode did not write might be the source."""
    start = msgspec.json.encode({"info": _INFO})[:-1]
    with storage.open_binary(path) as file:
        if file.read(len(start)) not in (start, b""):
            raise InputError(f"{path}: exists, and may be a source; choose another name, or pass --overwrite")


def _images(folder: str, manifest: Manifest) -> list[dict[str, Any]]:
    """With the sources' ids if those are unique; otherwise numbered from 1, the old id in `source_image_id`."""
    fields = {"id": "image_id", "file_name": "file_name", "width": "width", "height": "height", "source": "source"}
    images = []
    for shard in manifest.shards:
        columns = read_shard(folder, manifest, shard)
        images += [dict(zip(fields, row)) for row in zip(*(columns[name].tolist() for name in fields.values()))]
    ids: list[Any] = [image["id"] for image in images]
    if len(set(ids)) < len(ids):
        for number, image in enumerate(images, 1):
            image["source_image_id"], image["id"] = image["id"], number
    elif all(map(_WHOLE_NUMBER.fullmatch, ids)):
        for image in images:
            image["id"] = int(image["id"])
    return images


def _category_ids(manifest: Manifest) -> list[int | str]:
    """The sources' ids if every class has its own single one; otherwise the class index plus 1."""
    declared = [{s.category_ids[name] for s in manifest.sources if name in s.category_ids} for name in manifest.classes]
    uses = Counter(own_id for ids in declared for own_id in ids)
    if any(len(ids) > 1 for ids in declared) or any(times > 1 for times in uses.values()):
        return list(range(1, len(declared) + 1))
    free = (number for number in count(1) if number not in uses)
    return [ids.pop() if ids else next(free) for ids in declared]
