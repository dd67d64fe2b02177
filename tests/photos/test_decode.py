import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from anchorprep.photos.decode import BadPhoto, decode_photo
from tests.support import white_box


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (8, 6), 90), "PNG", (90, 90, 90)),
        (Image.new("1", (8, 6), 1), "PNG", (255, 255, 255)),
        (Image.new("RGB", (8, 6), (204, 51, 0)).convert("P"), "PNG", (204, 51, 0)),
        (Image.new("I;16", (8, 6), 90 * 257), "PNG", (90, 90, 90)),
        (Image.new("F", (8, 6), 0.2), "TIFF", (51, 51, 51)),
        (Image.new("RGBA", (8, 6), (0, 0, 255, 51)), "PNG", (204, 204, 255)),
        (Image.new("CMYK", (8, 6), (255, 0, 0, 0)), "JPEG", (0, 255, 255)),
    ],
    ids=lambda value: getattr(value, "mode", ""),
)
def test_each_mode_comes_out_as_a_viewer_shows_it(image, kind, colour):
    photo = decode_photo(saved(image, kind), "a", (8, 6), (4, 4))
    assert (photo.pixels.shape, photo.pixels.dtype, photo.is_lossy) == ((4, 4, 3), np.uint8, kind == "JPEG")
    np.testing.assert_allclose(photo.pixels[2, 2], colour, atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_pillow_turns_it(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3)), exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(decode_photo(data, "a", upright.size, upright.size).pixels, upright)


def test_a_large_jpeg_that_is_decoded_small_keeps_its_proportions():
    photo = Image.new("RGB", (1609, 1203))
    photo.paste("white", (400, 300, 1609, 1203))
    pixels = decode_photo(saved(photo, "JPEG"), "a", photo.size, (160, 120)).pixels
    np.testing.assert_allclose(white_box(pixels), [40, 30, 160, 120], atol=0.5)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"<html>", "damaged_image"),
        (saved(Image.effect_noise((80, 60), 50), "JPEG")[:900], "damaged_image"),
        (saved(Image.new("L", (60, 80))), "wrong_image_size"),
        (b"P5 20000 20000 255 ", "image_too_large"),
    ],
    ids=["text", "cut", "turned", "huge"],
)
def test_bad_photos(data, reason):
    with pytest.raises(BadPhoto, match=r"^a\.jpg") as raised:
        decode_photo(data, "a.jpg", (80, 60), (8, 8))
    assert raised.value.reason == reason
