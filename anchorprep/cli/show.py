"""Draw one image of an encoded folder."""

from msgspec import Struct

from anchorprep.cli.outputs import PLOT, Output, picture_format, require_no_input, require_own_kind
from anchorprep.photos.decode import decode_photo, photo_bytes
from anchorprep.photos.find import ImageIndex, require_images_folder
from anchorprep.photos.resize import paint
from anchorprep.report import drawing, plots
from anchorprep.runtime import storage
from anchorprep.shards.images import decode_picture
from anchorprep.shards.manifest import read_manifest
from anchorprep.shards.read import find_image, picture_spans, read_picture
from anchorprep.targets.assigner import Located


class Shown(Struct, frozen=True):
    file_name: str
    photo: str | None
    boxes: int
    targets: int


def show(folder: str, image_id: str, source: int | None, images: str | None, output: str, overwrite: bool) -> Shown:
    file_format, manifest = picture_format(output), read_manifest(folder)
    image, shard, row = find_image(folder, manifest, image_id, source)
    require_images_folder(images)

    file_name, (window,) = image.images.file_name[0], image.windows()
    photo = storage.join(folder, shard.file) if manifest.photos else _find_photo(folder, file_name, images)
    require_no_input([Output(output, PLOT)], filter(None, [photo]))
    require_own_kind([Output(output, PLOT)], overwrite)

    if photo and manifest.photos:
        pixels = decode_picture(read_picture(photo, *picture_spans(folder, shard)[row].tolist()))
    else:
        own = decode_photo(photo_bytes(photo, photo), photo, None, window.size).pixels if photo else drawing.BLANK
        pixels = paint(own, window, drawing.LIGHT_GREY)
    figure = drawing.draw(file_name or image_id, pixels, Located(image.targets), manifest.classes)
    storage.write_atomic(output, plots.render(figure, file_format))
    return Shown(file_name, photo, len(image.targets.box_code), len(image.targets.tx))


def _find_photo(folder: str, file_name: str, images: str | None) -> str | None:
    nearby = [storage.join(base, name) for base in (".", storage.parent(folder)) for name in ("images", "JPEGImages")]
    index = ImageIndex([images], images) if images else ImageIndex(nearby, ".")
    return index.find_one(file_name) if file_name else None
