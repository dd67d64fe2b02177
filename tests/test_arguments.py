"""A caller's mistake raises InputError, and never gives a wrong result."""

import numpy as np
import pytest

import anchorprep
from anchorprep import Encoder, InputError, ShardDataset
from tests.support import summary

BOX = [[[10, 10, 50, 60]]]


class Tensor:
    """As much of a PyTorch tensor as matters here: NumPy can read it only once it is detached and in float32."""

    def __init__(self, values, size=2, has_gradient=True):
        self.values, self.size, self.has_gradient = values, size, has_gradient

    def detach(self):
        return Tensor(self.values, self.size, has_gradient=False)

    def float(self):
        return Tensor(self.values, 4, self.has_gradient)

    def cpu(self):
        return self

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.size

    def __array__(self, dtype=None, copy=None):
        if self.has_gradient or self.size == 2:
            raise RuntimeError("NumPy cannot read this tensor")
        return np.float32(self.values)


def test_tensors_in_bfloat16_and_with_gradients():
    assert Encoder("yolov3").encode([Tensor(BOX[0])], [Tensor([3])]).target_class.tolist() == [3]


@pytest.mark.parametrize(
    "call",
    [
        *(lambda e, c=c: e.encode(BOX, [[c]]) for c in (-1, 1.7, np.nan, "cat", 2**31, None)),
        lambda e: e.encode(BOX, ignored=[[0.5]]),
        lambda e: e.encode(None),
        lambda e: e.decode(np.zeros((1, 4)), [10**7]),
        lambda e: e.decode(np.zeros((1, 4)), [0.5]),
        lambda e: e.decode(np.zeros((2, 4)), [True, False]),
        lambda e: e.dense(BOX),
        lambda e: e.activate("text"),
        lambda e: Encoder(3),
        lambda e: Encoder("yolov3", rescue_iou="high"),
        lambda e: anchorprep.load_config("yolov3", resize="Stretch"),
        lambda e: anchorprep.fit_anchors([[1, 2]], 1, seed=-1),
        lambda e: anchorprep.IoUKMeans(1).fit([[1, np.nan]]),
        lambda e: anchorprep.match_anchors(BOX[0], BOX[0], 50),
        lambda e: anchorprep.fit("set.json", "yolov3"),
    ],
)
def test_without_data(call):
    with pytest.raises(InputError):
        call(Encoder("yolov3"))


@pytest.mark.parametrize(
    "call",
    [
        lambda a, d: a.shapes((416, 416), "Stretch"),
        lambda a, d: a.shapes(0, "pad"),
        lambda a, d: anchorprep.fit(a, "yolov3", objective="IoU"),
        lambda a, d: anchorprep.fit(a, "yolov3", k=2.5),
        lambda a, d: anchorprep.read("set.json", jobs=1.5),
        lambda a, d: d.batch(np.arange(60) == 7),
        lambda a, d: d.batch([1.5]),
        lambda a, d: d.batch([60]),
        lambda a, d: d.batch(3),
        lambda a, d: d["1"],
        lambda a, d: d.batches(2.5),
        lambda a, d: d.order(seed=-1),
        lambda a, d: d.transform(np.zeros((3, 480, 640), np.uint8)),
        lambda a, d: d.transform(np.zeros((480, 640, 3), np.uint8), fill=300),
    ],
)
def test_with_data(source, call):
    summary("encode", source, "-c", "yolov5", "-o", "out")
    with pytest.raises(InputError):
        call(anchorprep.read(source), ShardDataset("out"))
