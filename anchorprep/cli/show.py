"""Draw one image of an encoded folder."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Struct
from typer import Argument, Option

from anchorprep.cli import text
from anchorprep.cli.options import AsJson, Folder, Overwrite, output_option
from anchorprep.cli.outputs import PLOT, Output, plot_format, require_no_input, require_own_kind
from anchorprep.names import printable
from anchorprep.photos.decode import checked_header, decode_photo, read_photo
from anchorprep.photos.find import PhotoSearch, require_images_folder
from anchorprep.photos.resize import paint
from anchorprep.report import drawing, plots
from anchorprep.runtime import storage
from anchorprep.shards.images import decode_image
from anchorprep.shards.manifest import read_manifest
from anchorprep.shards.read import ShardImages, find_image
from anchorprep.targets.assigner import Located

EXAMPLES = ["show shards 139 --images val2017 -o targets.png", "show shards dog.jpg -o targets.png"]


class Shown(Struct, frozen=True):
    file_name: str
    photo: str | None
    boxes: int
    targets: int


def run(
    *,
    folder: Folder,
    image_id: Annotated[str, Argument(metavar="IMAGE", help="Its id in the shards, or its file name.")],
    source: Annotated[
        int | None, Option(min=0, metavar="N", help="Which source, from 0, if several have that image.")
    ] = None,
    images: Annotated[str | None, Option(metavar="DIR", help="Where the photo is, if not in the shards.")] = None,
    output: Annotated[str, output_option("-o", "--output", metavar="FILE.png", help="Where to draw.")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    file_format, manifest = plot_format(output), read_manifest(folder)
    image, shard, row = find_image(folder, manifest, image_id, source)
    require_images_folder(images)

    file_name, (window,) = image.images.file_name[0], image.windows()
    photo = storage.join(folder, shard.file) if manifest.photos else _find_photo(folder, file_name, images)
    require_no_input([Output(output, PLOT)], filter(None, [photo]))
    require_own_kind([Output(output, PLOT)], overwrite)

    if photo and manifest.photos:
        pixels = decode_image(ShardImages(folder, shard)[row])
    else:
        own = drawing.BLANK
        if photo:
            data, config = read_photo(photo), manifest.config
            own = decode_photo(data, photo, checked_header(data, photo, config.exif), window.size, config).pixels
        pixels = paint(own, window, drawing.LIGHT_GREY)
    figure = drawing.draw(file_name or image_id, pixels, Located(image.targets), manifest.classes)
    storage.write_atomic(output, plots.render(figure, file_format))
    result = Shown(file_name, photo, len(image.targets.box_code), len(image.targets.tx))
    text.finish(result, as_json, _lines(result, output), files=[output])


def _find_photo(folder: str, file_name: str, images: str | None) -> str | None:
    (photo,) = PhotoSearch(images, ".").find([file_name])
    return photo if isinstance(photo, str) else None


def _lines(result: Shown, file: str) -> Iterator[str]:
    if result.photo is None:
        yield f"Found no photo {printable(result.file_name)}; --images DIR says where it is"
    yield from text.wrote([file])
