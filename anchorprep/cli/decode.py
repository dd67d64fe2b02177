"""Turn shards back into COCO JSON, or into a table of targets."""

import os
from collections.abc import Iterator
from typing import Annotated

from msgspec import UNSET, Struct, UnsetType

from anchorprep.cli import outputs, text
from anchorprep.cli.options import AsJson, Folder, Overwrite, output_option
from anchorprep.cli.outputs import Output, require_own_kind
from anchorprep.errors import InputError
from anchorprep.runtime import storage
from anchorprep.shards.decode import CocoText, flat_table
from anchorprep.shards.manifest import read_manifest

EXAMPLES = [
    "decode shards -o decoded.json",
    "decode shards -o targets.parquet",
]

_KINDS = {".json": outputs.DECODED, ".parquet": outputs.FLAT_PARQUET, ".csv": outputs.FLAT_CSV}


class Decoded(Struct, frozen=True):
    images: int
    boxes: int
    classes: tuple[str, ...]
    targets: int | UnsetType = UNSET  # the rows of a table


def run(
    *,
    folder: Folder,
    output: Annotated[str, output_option("-o", "--output", metavar="FILE", help="A .json, .parquet or .csv file.")],
    only_targets: Annotated[bool, output_option("--only-targets", help="Leave out lost and ignored boxes.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    suffix = os.path.splitext(output)[1].lower() or (".json" if storage.is_stream(output) else "")
    if suffix not in _KINDS:
        raise InputError(f"{output}: must end in .json for COCO, or in .parquet or .csv for a table of targets")
    require_own_kind([Output(output, _KINDS[suffix])], overwrite)
    manifest = read_manifest(folder)
    if suffix == ".json":
        coco = CocoText(folder, manifest, only_targets)
        storage.write_atomic(output, coco)
        result = Decoded(len(coco.images), coco.boxes, manifest.classes)
    else:
        storage.write_atomic(output, flat_table(folder, manifest, as_csv=suffix == ".csv"))
        counts = manifest.summary
        result = Decoded(counts.images, counts.assigned + counts.rescued, manifest.classes, counts.targets)
    text.finish(result, as_json, _lines(result, output), files=[output])


def _lines(result: Decoded, file: str) -> Iterator[str]:
    targets = "" if result.targets is UNSET else f"{text.count(result.targets, 'target')} of "
    yield f"Wrote {targets}{text.count(result.boxes, 'box', 'boxes')} in {text.count(result.images, 'image')} to {file}"
