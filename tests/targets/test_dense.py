import numpy as np

from anchorprep import Encoder, load_config


def test_a_crowd_is_ignored_except_at_a_target():
    encoder = Encoder(load_config("yolov2"))
    targets = encoder.encode([[], [[40, 40, 58, 62], [10, 20, 90, 60]]], [[], [4, 2]], [[], [False, True]])
    (level,) = encoder.dense(targets)
    assert np.argwhere(level.objectness).tolist() == np.argwhere(level.classes == 4).tolist() == [[1, 1, 1, 0]]
    np.testing.assert_array_equal(level.box[1, 1, 1, 0], targets.values[0])
    crowd = [[1, 1, column, anchor] for column in range(3) for anchor in range(5)]  # centres at 16, 48 and 80
    assert np.argwhere(level.ignore).tolist() == [slot for slot in crowd if slot != [1, 1, 1, 0]]


def test_a_lost_box_is_not_background():
    encoder = Encoder(load_config("yolov2"), rescue=False)
    (level,) = encoder.dense(encoder.encode([[[40, 40, 58, 62], [41, 41, 59, 63]]]))
    assert level.ignore[0, 1, 1].tolist() == [False, True, True, True, True]


def test_the_highest_iou_has_a_shared_slot():
    encoder = Encoder(load_config("yolov4"))
    fine = encoder.dense(encoder.encode([[[94, 92, 106, 108], [90, 82, 109, 118]]], [[0, 1]]))[0]
    assert fine.classes[0, 12, 12].tolist() == [0, 1, 1]


def test_the_ignored_band_is_carried_over():
    encoder = Encoder(load_config("retinanet", size=256))
    targets = encoder.encode([[[30, 40, 200, 150]]])
    ignore = np.concatenate([level.ignore.ravel() for level in encoder.dense(targets)])
    assert np.flatnonzero(ignore).tolist() == targets.ignore_slots.tolist() != []
