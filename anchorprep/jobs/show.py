"""Draw one image of an encoded folder."""

from msgspec import Struct

from anchorprep.detector.placement import paint
from anchorprep.jobs.outputs import PICTURE, Output, require_no_input, require_own_kind
from anchorprep.readers.images import ImageIndex, read_pixels, require_images_folder
from anchorprep.report import picture, plots
from anchorprep.report.formats import picture_format
from anchorprep.runtime import storage
from anchorprep.shards.lookup import find_image
from anchorprep.shards.manifest import read_manifest
from anchorprep.targets.assigner import Located


class Shown(Struct, frozen=True):
    file_name: str
    photo: str | None
    boxes: int
    targets: int


def show(folder: str, image_id: str, source: int | None, images: str | None, output: str, overwrite: bool) -> Shown:
    file_format, manifest = picture_format(output), read_manifest(folder)
    image = find_image(folder, manifest, image_id, source)
    require_images_folder(images)

    file_name, source_size = image.images.file_name[0], (image.images.width[0], image.images.height[0])
    nearby = [storage.join(base, name) for base in (".", storage.parent(folder)) for name in ("images", "JPEGImages")]
    index = ImageIndex([images], images) if images else ImageIndex(nearby, ".")
    photo = index.find_one(file_name) if file_name else None
    require_no_input([Output(output, PICTURE)], filter(None, [photo]))
    require_own_kind([Output(output, PICTURE)], overwrite)

    pixels = paint(read_pixels(photo) if photo else picture.BLANK, image.placement, source_size, picture.PAD_COLOUR)
    figure = picture.draw(file_name or image_id, pixels, Located(image.targets), manifest.classes)
    storage.write_atomic(output, plots.render(figure, file_format))
    return Shown(file_name, photo, len(image.targets.box_code), len(image.targets.tx))
