"""Turn shards back into COCO JSON."""

from msgspec import Struct

from anchorprep.errors import InputError
from anchorprep.jobs.outputs import require_safe_outputs
from anchorprep.runtime import storage
from anchorprep.shards.decoding import OPENING, CocoText
from anchorprep.shards.manifest import read_manifest


class Decoded(Struct, frozen=True):
    images: int
    boxes: int
    classes: tuple[str, ...]


def decode(folder: str, output: str, only_targets: bool, overwrite: bool) -> Decoded:
    """Boxes with a target are decoded from it. Lost and ignored ones are copied, unless only_targets is set."""
    require_safe_outputs([output])
    if not overwrite and storage.is_file(output):
        with storage.open_binary(output) as file:
            if file.read(len(OPENING)) not in (OPENING, b""):
                raise InputError(f"{output}: exists, and may be a source; choose another name, or pass --overwrite")
    manifest = read_manifest(folder)
    text = CocoText(folder, manifest, only_targets)
    storage.write_atomic(output, text)
    return Decoded(len(text.images), text.boxes, manifest.classes)
