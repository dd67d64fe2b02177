"""Turn shards back into COCO JSON."""

from msgspec import Struct

from anchorprep.jobs.outputs import DECODED, Output, require_own_kind
from anchorprep.runtime import storage
from anchorprep.shards.decoding import CocoText
from anchorprep.shards.manifest import read_manifest


class Decoded(Struct, frozen=True):
    images: int
    boxes: int
    classes: tuple[str, ...]


def decode(folder: str, output: str, only_targets: bool, overwrite: bool) -> Decoded:
    """Boxes with a target are decoded from it. Lost and ignored ones are copied, unless only_targets is set."""
    require_own_kind([Output(output, DECODED)], overwrite)
    manifest = read_manifest(folder)
    text = CocoText(folder, manifest, only_targets)
    storage.write_atomic(output, text)
    return Decoded(len(text.images), text.boxes, manifest.classes)
