import io

import numpy as np
import pytest
import tifffile
from msgspec.structs import replace
from PIL import Image, ImageOps

from anchorprep import InputError, load_config
from anchorprep.photos.decode import BadPhoto, DeepPhotos, Values, checked_header, decode_photo, photo_from_memory
from tests.support import white_box

CONFIG = load_config("yolov3")
CLEAR = Image.new("RGBA", (8, 6), (200, 40, 90, 30))
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'


def saved(image, kind="PNG", orientation=1, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.save(file := io.BytesIO(), kind, **options, **({"exif": exif} if orientation > 1 else {}))
    return file.getvalue()


def tiff(values, dtype, **options):
    pixels = np.full((6, 8, len(values)), values, dtype)
    is_planar = options.get("planarconfig") == "separate"
    tifffile.imwrite(file := io.BytesIO(), np.moveaxis(pixels, 2, 0) if is_planar else pixels, **options)
    return file.getvalue()


def decoded(data, size=None, annotated=None, **keys):
    config = replace(CONFIG, **keys)
    header = checked_header(data, "a.jpg", config.exif, annotated)
    return decode_photo(data, "a.jpg", header, size or header.size(config.exif), config).pixels


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(Image.new("L", (8, 6), 90)), (90, 90, 90)),
        (saved(Image.new("LA", (8, 6), (90, 9))), (90, 90, 90)),
        (saved(Image.new("1", (8, 6), 1)), (255, 255, 255)),
        (saved(Image.new("RGB", (8, 6), (204, 51, 0)).convert("P")), (204, 51, 0)),
        (saved(Image.new("RGB", (8, 6), (204, 51, 0)), "GIF"), (204, 51, 0)),
        (saved(Image.new("I;16", (8, 6), 90 * 257)), (90, 90, 90)),
        (saved(Image.new("F", (8, 6), 0.2), "TIFF"), (51, 51, 51)),
        (saved(Image.new("CMYK", (8, 6), (255, 0, 0, 0)), "JPEG"), (0, 255, 255)),
        (saved(Image.new("CMYK", (8, 6), (255, 0, 0, 0)), "TIFF"), (0, 255, 255)),
        *((saved(CLEAR, kind, lossless=True), (200, 40, 90)) for kind in ("PNG", "TIFF", "WEBP", "BMP")),
        (tiff([10 * 257, 20 * 257, 30 * 257, 5], np.uint16, photometric="rgb"), (10, 20, 30)),
        (tiff([10, 20, 30], np.uint8, photometric="rgb", planarconfig="separate"), (10, 20, 30)),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_each_kind_of_photo_keeps_its_colours(data, colour):
    pixels = decoded(data, (4, 4))
    assert (pixels.shape, pixels.dtype) == ((4, 4, 3), np.uint8)
    np.testing.assert_allclose(pixels[2, 2], colour, atol=1)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_pillow_turns_it_unless_exif_is_ignored(orientation, kind):
    stored = Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3))
    data, upright = (
        saved(stored, kind, orientation),
        ImageOps.exif_transpose(Image.open(io.BytesIO(saved(stored, "PNG", orientation)))),
    )
    np.testing.assert_array_equal(decoded(data), upright)
    np.testing.assert_array_equal(photo_from_memory(Image.open(io.BytesIO(data)), CONFIG).pixels, upright)
    np.testing.assert_array_equal(decoded(data, exif="ignore"), stored)


@pytest.mark.parametrize(("kind", "options"), [("JPEG", {"xmp": XMP}), ("TIFF", {"tiffinfo": {700: XMP}})])
def test_an_orientation_in_xmp_alone_is_not_applied(kind, options):
    photo = Image.new("RGB", (64, 48))
    photo.paste("white", (0, 0, 16, 16))
    assert white_box(decoded(saved(photo, kind, **options))) == [0, 0, 16, 16]


def test_a_large_jpeg_that_is_decoded_small_keeps_its_proportions():
    photo = Image.new("RGB", (1609, 1203))
    photo.paste("white", (400, 300, 1508, 1103))
    np.testing.assert_allclose(white_box(decoded(saved(photo, "JPEG"), (160, 120))), [40, 30, 150, 110], atol=0.5)


@pytest.mark.parametrize(
    ("data", "reason", "words"),
    [
        (b"<html>", "damaged_image", "not an image"),
        (saved(Image.effect_noise((80, 60), 50), "JPEG")[:-200], "damaged_image", "cut short"),
        (saved(Image.effect_noise((80, 60), 50), "PNG")[:-200], "damaged_image", "cut short"),
        (saved(Image.new("L", (83, 60))), "wrong_image_size", "83x60, not 80x60"),
        (saved(Image.new("L", (80, 60)), "JPEG", 6), "wrong_image_size", "--exif ignore"),
        (b"P5 20000 20000 255 ", "image_too_large", "tiles"),
        (tiff([1] * 5, np.uint8, photometric="minisblack", planarconfig="contig"), "unsupported_image", "5 bands"),
        (tiff([1] * 4, np.uint8, photometric="rgb", extrasamples=[0]), "unsupported_image", "4 bands"),
        (tiff([1] * 3, np.uint16, photometric="rgb", planarconfig="separate"), "unsupported_image", "3 bands"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_photos(data, reason, words):
    with pytest.raises(BadPhoto, match=rf"^a\.jpg.*{words}") as raised:
        decoded(data, annotated=(80, 60))
    assert raised.value.fault.reason == reason


def test_the_tolerance_does_not_hide_a_turn():
    assert decoded(saved(Image.new("L", (82, 58))), (8, 6), (80, 60)).shape == (6, 8, 3)
    with pytest.raises(BadPhoto, match="--exif"):
        decoded(saved(Image.new("L", (80, 79)), "JPEG", 6), annotated=(80, 79))


def test_a_pixel_range_scales_deep_photos_alone():
    deep = Image.fromarray(np.array([[270, 280, 288, 320, 330, np.nan]], np.float32))
    assert decoded(saved(deep, "TIFF"), pixel_range=(280, 320))[0, :, 0].tolist() == [0, 0, 51, 255, 255, 0]
    assert decoded(saved(Image.new("L", (1, 1), 90)), pixel_range=(280, 320))[0, 0, 0] == 90


def test_the_range_is_judged_over_the_set():
    dark, bright = Values("uint16", 0, 900), Values("uint16", 16_000, 16_384)
    DeepPhotos([dark, bright]).require_detail()
    with pytest.raises(InputError, match=r"under a quarter.*--pixel-range=0,16383"):
        DeepPhotos([dark, bright._replace(high=16_383)]).require_detail()
    with pytest.raises(InputError, match=r"outside.*--pixel-range=-0.5,1"):
        DeepPhotos([Values("float32", -0.5, 1)]).require_detail(is_whole_set=False)
