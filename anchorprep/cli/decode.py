"""Turn shards back into COCO JSON, or into a table of targets."""

import os

from msgspec import UNSET, Struct, UnsetType

from anchorprep.cli import outputs
from anchorprep.cli.outputs import Output, require_own_kind
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.decode import CocoText
from anchorprep.shards.manifest import read_manifest

_KINDS = {".json": outputs.DECODED, ".parquet": outputs.FLAT_PARQUET, ".csv": outputs.FLAT_CSV}


class Decoded(Struct, frozen=True):
    images: int
    boxes: int
    classes: tuple[str, ...]
    targets: int | UnsetType = UNSET  # the rows of a table


def decode(folder: str, output: str, only_targets: bool, overwrite: bool) -> Decoded:
    """In JSON, lost and ignored boxes are copied, unless only_targets is set. All others are decoded."""
    suffix = os.path.splitext(output)[1].lower() or (".json" if storage.is_stream(output) else "")
    if suffix not in _KINDS:
        raise InputError(f"{output}: must end in .json for COCO, or in .parquet or .csv for a table of targets")
    require_own_kind([Output(output, _KINDS[suffix])], overwrite)
    manifest = read_manifest(folder)
    if suffix == ".json":
        text = CocoText(folder, manifest, only_targets)
        storage.write_atomic(output, text)
        return Decoded(len(text.images), text.boxes, manifest.classes)

    from anchorprep.shards.decode import flat_table

    storage.write_atomic(output, flat_table(folder, manifest, as_csv=suffix == ".csv"))
    counts = manifest.summary
    return Decoded(counts.images, counts.assigned + counts.rescued, manifest.classes, counts.targets)
