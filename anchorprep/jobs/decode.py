"""Turn shards back into COCO JSON, in source pixels."""

import re
from collections import Counter
from itertools import count
from typing import Any

import msgspec
import numpy as np

from anchorprep.errors import InputError
from anchorprep.files import storage
from anchorprep.jobs.inputs import Summary, require_safe_outputs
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
    encoder, category_ids = Encoder(manifest.config), _category_ids(manifest)
    images: list[dict[str, Any]] = []
    parts = []
    for shard in manifest.shards:
        columns = read_shard(folder, manifest, shard)
        targets = Targets.from_columns(columns)
        rows, decoded = decoded_boxes(encoder, targets, np.arange(len(targets.tx)))
        xyxy = targets.box_xyxy.copy()
        xyxy[rows] = decoded
        kept = rows if only_targets else np.arange(len(xyxy))
        image = targets.box_image[kept]
        xywh = source_xywh(columns, image, xyxy[kept]).round(3)
        parts.append((image + len(images), targets.box_class[kept], xywh, targets.box_code[kept]))
        fields = {"id": "image_id", "file_name": "file_name", "width": "width", "height": "height", "source": "source"}
        images += [dict(zip(fields, row)) for row in zip(*(columns[name].tolist() for name in fields.values()))]

    image_ids, numbers, encoded = _settle_image_ids(images), count(1), []
    statuses = [status.name.lower() for status in Status]
    for image, box_class, xywh, code in parts:
        area = (xywh[:, 2] * xywh[:, 3]).round(3)
        annotations = [
            _Annotation(
                next(numbers), image_ids[row], category_ids[index], box, size, int(c == Status.IGNORED), statuses[c]
            )
            for row, index, box, size, c in zip(*(column.tolist() for column in (image, box_class, xywh, area, code)))
        ]
        encoded += [msgspec.json.encode(annotations)[1:-1]] * bool(annotations)
    categories = [{"id": own_id, "name": name} for own_id, name in zip(category_ids, manifest.classes)]
    document = {"info": _INFO, "images": images, "categories": categories}
    annotations_text = msgspec.Raw(b"[%b]" % b",".join(encoded))
    storage.write_atomic(output, msgspec.json.encode(document | {"annotations": annotations_text}))
    return {"images": len(images), "boxes": next(numbers) - 1, "classes": list(manifest.classes)}


def _require_decoded(path: str) -> None:
    """The manifest holds no paths, so any file that decode did not write might be the source."""
    start = msgspec.json.encode({"info": _INFO})[:-1]
    with storage.open_binary(path) as file:
        if file.read(len(start)) not in (start, b""):
            raise InputError(f"{path}: exists, and may be a source; choose another name, or pass --overwrite")


def _settle_image_ids(images: list[dict[str, Any]]) -> list[int | str]:
    """Keep the sources' ids if they are unique; otherwise number from 1, and keep them as `source_image_id`."""
    ids: list[Any] = [image["id"] for image in images]
    if len(set(ids)) < len(ids):
        for number, image in enumerate(images, 1):
            image["source_image_id"], image["id"] = image["id"], number
    elif all(map(_WHOLE_NUMBER.fullmatch, ids)):
        for image in images:
            image["id"] = int(image["id"])
    return [image["id"] for image in images]


def _category_ids(manifest: Manifest) -> list[int | str]:
    """The sources' ids if every class has its own single one; otherwise the class index plus 1."""
    declared = [{s.category_ids[name] for s in manifest.sources if name in s.category_ids} for name in manifest.classes]
    uses = Counter(own_id for ids in declared for own_id in ids)
    if any(len(ids) > 1 for ids in declared) or any(times > 1 for times in uses.values()):
        return list(range(1, len(declared) + 1))
    free = (number for number in count(1) if number not in uses)
    return [ids.pop() if ids else next(free) for ids in declared]
