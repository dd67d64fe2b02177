"""Say what a source looks like, when it is in no format that anchorprep reads."""

import re
from contextlib import suppress

from anchorprep.errors import InputError
from anchorprep.runtime import storage

WHAT_IS_READ = "anchorprep reads COCO JSON, Pascal VOC XML and YOLO text labels"
KITTI, DOTA, CVAT_XML = "KITTI labels", "DOTA labels", "CVAT's own XML"
_LABEL_STUDIO, _LABELME, _VIA = "Label Studio's own JSON", "LabelMe's JSON", "the JSON of VIA"
_WAYS = {
    DOTA: "convert it with DOTA2COCO.py, from DOTA_devkit",
    KITTI: "convert it to COCO with Datumaro or FiftyOne",
    CVAT_XML: 'export it from CVAT as "COCO 1.0"',
    _LABEL_STUDIO: "export it from Label Studio as COCO",
    _LABELME: "convert it with `globox convert FOLDER coco.json --format labelme --save_fmt coco --coco_auto_ids`",
    _VIA: "export it from VIA as COCO",
}

_HEAD_BYTES = 1 << 14
_FILES_SAMPLED = 200
# What the start of a file looks like, in a pattern that follows any BOM and blank space
_KINDS = (
    (rb"PAR1", "a Parquet table"),
    (rb"PK\x03\x04.*(xl/|\[Content_Types\])|\xd0\xcf\x11\xe0", "a spreadsheet's table"),
    (rb"PK\x03\x04", "a zip archive, which needs unpacking"),
    (rb".{257}ustar|7z\xbc\xaf|Rar!|BZh|\xfd7zXZ", "an archive, which needs unpacking"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF", "an image"),
    (rb"(<\?.*?\?>\s*)?<annotations[\s>]", CVAT_XML),
    (rb'\[.*"coordinates"', "CreateML's JSON"),
    (rb'\[.*"(result|original_width|file_upload)"', _LABEL_STUDIO),
    (rb'\[.*"(box2d|labels)"', "BDD100K's or Scalabel's JSON"),
    (rb'\{(?!.*"(images|annotations|categories)").*"(shapes|imagePath)"', _LABELME),
    (rb'\{(?!.*"(images|annotations|categories)").*"(_via_\w+|shape_attributes)"', _VIA),
    (rb"\{[^\n]*\}[ \r]*\n\{", "JSON Lines"),
    (rb"[A-Za-z_]\w*( +-?[\d.]+){14,15} *\r?(\n|\Z)", KITTI),
    (rb"((imagesource|gsd):[^\n]*\n)*(-?[\d.]+ +){8}[A-Za-z]", DOTA),
    (rb"\S+\.(jpe?g|png)( +\d+(,\d+){4})+", "keras-yolo3's list of boxes"),
    (rb"(?![\[{<])([^\n\0]*\n){0,3}?([^\n\0,;\t]*[,;\t]){3}", "a table, such as CSV"),
)


def kind_of(path: str) -> str | None:
    if path.lower().endswith((".tfrecord", ".tfrecords", ".record")):
        return "a TFRecord file"
    with suppress(InputError, OSError), storage.open_binary(path) as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
        return next((kind for pattern, kind in _KINDS if re.match(pattern, head, re.DOTALL)), None)
    return None


def refusal(path: str, kind: str) -> InputError:
    way = _WAYS.get(kind, "export or convert it to one of those")
    return InputError(f"{path}: this looks like {kind}. {WHAT_IS_READ}; {way}")


def folder_refusal(folder: str, files: list[str]) -> InputError:
    others = [name for name in files if not re.search(r"\.(jpe?g|png|bmp|webp|gif|md)$|readme", name, re.IGNORECASE)]
    for name in others[:_FILES_SAMPLED]:
        if kind := kind_of(storage.join(folder, name)):
            return refusal(f"{folder}/{name}", kind)
    return InputError(f"{folder}: holds no VOC .xml files, YOLO .txt labels or COCO .json file")
