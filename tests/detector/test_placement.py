import numpy as np
import pytest

from anchorprep.detector.placement import Resizing
from anchorprep.photos.resize import paint


@pytest.mark.parametrize(
    ("source", "mode", "resized", "pad"),
    [
        ((640, 427), "letterbox", (416, 278), (0, 69)),
        ((500, 333), "letterbox", (416, 277), (0, 69)),
        ((333, 500), "pad", (277, 416), (0, 0)),
        ((640, 427), "stretch", (416, 416), (0, 0)),
        ((5000, 1), "letterbox", (416, 1), (0, 207)),
    ],
)
def test_placement(source, mode, resized, pad):
    placement = Resizing((416, 416), mode).place(*np.array(source)[:, None])
    scale, padding = placement.scale, placement.pad
    assert (scale.ravel() * source).tolist() == pytest.approx(resized)
    assert padding.ravel().tolist() == list(pad)


@pytest.mark.parametrize("channels", [(), (1,), (3,), (5,)])
def test_pixels_land_where_placement_says(channels):
    pixels = paint(
        np.full((427, 640, *channels), 255, np.uint8), Resizing((416, 416), "letterbox").window((640, 427)), 0
    )
    assert pixels.shape == (416, 416, *channels)
    assert np.flatnonzero(pixels.reshape(416, -1).all(axis=1)).tolist() == list(range(69, 69 + 278))


def test_shortest_scales_the_short_side_unless_the_long_one_would_pass_its_limit():
    width, height = np.array([(640, 480), (480, 640), (1000, 300), (640, 480)]).T
    placement = Resizing((1333, 800), "shortest").place(width, height)
    assert (placement.scale * (width, height)).T.round(6).tolist()[:3] == [[1066, 800], [800, 1066], [1333, 399]]
    assert placement.inputs.sides.T.tolist() == [[1088, 800], [800, 1088], [1344, 416], [1088, 800]]
    assert len(placement.inputs.distinct) == 3 and not placement.pad.any()
