import numpy as np
import pytest
from PIL import Image

from anchorprep.photos.resize import scaled


@pytest.mark.parametrize("size", [(97, 61), (240, 180), (160, 120), (205, 333), (640, 480), (23, 240), (1, 1)])
def test_scaling_is_close_to_pillows_antialiased_bilinear(size):
    coarse = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    photo = Image.fromarray(coarse).resize((320, 240), Image.Resampling.BICUBIC)
    error = scaled(np.asarray(photo), size).astype(int) - photo.resize(size, Image.Resampling.BILINEAR)
    assert np.abs(error).mean() < (1.2 if min(size) > 100 else 9)


@pytest.mark.parametrize("width", [170, 107, 64, 45])
def test_shrinking_turns_fine_stripes_grey(width):
    stripes = np.tile(np.array([0, 255], np.uint8), (50, 160))
    assert np.abs(scaled(stripes, (width, 80))[:, 1:-1].astype(int) - 128).max() < 50


def test_any_size_comes_out_exactly():
    for width, height, *size in np.random.default_rng(0).integers(1, 90, (2000, 4)).tolist():
        assert scaled(np.zeros((height, width), np.uint8), tuple(size)).shape == tuple(size[::-1])
