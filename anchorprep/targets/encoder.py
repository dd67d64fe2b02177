"""Targets for a training loop: one array of boxes for each image in, and checked arguments throughout."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from anchorprep.arguments import as_flags, as_indices, as_numbers, as_rows, fraction
from anchorprep.arrays import Array, Floats, Indices
from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.placement import InputSizes
from anchorprep.targets.assigner import Located, assigner_for
from anchorprep.targets.coders import sigmoid_count
from anchorprep.targets.dense import DenseLevel, densify
from anchorprep.targets.result import Targets

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RESCUE_IOU = 0.2  # about where YOLOv4 stops training an anchor
_CLASS_STOP = 2**31  # classes are stored as int32


class Encoder:
    """Assigns boxes to slots as the config's trainer does, then rescues those left without a target."""

    def __init__(self, config: Config, *, rescue: bool = True, rescue_iou: float = RESCUE_IOU) -> None:
        self.config = config
        self._size = config.resizing.usual_input
        self._assigner = assigner_for(config, (self._size,))
        rescue_iou = fraction(rescue_iou, "rescue_iou")
        self._rescue_iou = rescue_iou if rescue else None

    @cached_property
    def anchors(self) -> Floats:
        """(S, 4) every slot's anchor as xyxy in input pixels, by level, row, column and anchor."""
        priors = self._assigner.priors
        return self._assigner.in_pixels(priors.corners_at(priors.every_slot))

    def encode(
        self,
        boxes: Sequence[ArrayLike],
        classes: Sequence[ArrayLike] | None = None,
        ignored: Sequence[ArrayLike] | None = None,
    ) -> Targets:
        """One (n, 4) xyxy array per image, in input pixels; optionally one (n,) array of each other kind.

        Boxes are clipped to the input. Those without area or finite corners are skipped.
        """
        rows = [as_rows(image, 4, "each image's boxes") for image in _per_image(boxes, "boxes")]
        counts = [len(image) for image in rows]
        return self._assigner.assign(
            np.concatenate([np.zeros((0, 4)), *rows]).T,
            np.array(counts, np.int64),
            as_indices(_column(classes, counts, "classes"), "`classes`", 0, _CLASS_STOP).astype(np.int32),
            as_flags(_column(ignored, counts, "ignored"), "`ignored`"),
            InputSizes.same(self._size, len(counts)),
            self._rescue_iou,
        )

    def activate(self, outputs: ArrayLike) -> Floats:
        """A network's raw (..., 4) box outputs → the form that targets have. Further channels pass unchanged."""
        values = as_numbers(outputs, "outputs").astype(np.float32)
        if values.ndim < 1 or values.shape[-1] < 4:
            raise InputError(f"outputs must end in an axis of tx, ty, tw, th; the shape is {values.shape}")
        squashed = values[..., : sigmoid_count(self.config.coder)]
        squashed[...] = 0.5 + 0.5 * np.tanh(squashed / 2)  # the sigmoid, free of overflow
        return values

    def decode(self, values: Targets | ArrayLike, slots: ArrayLike | None = None) -> Floats:
        """Targets, or activated (..., n, 4) values at (n,) slots, → xyxy boxes in input pixels of the same shape.

        Without `slots`, the values are those of all S slots, in the order of `anchors`.
        """
        if isinstance(values, Targets):
            return self._locate(values).decoded()
        array, strips = as_numbers(values, "values").astype(np.float32, copy=False), self._assigner.priors.every_slot
        count = strips.shape[1]
        slot = np.arange(count) if slots is None else as_indices(slots, "slots", -count, count)
        try:
            if array.shape[-2:] != (*slot.shape[-1:], 4):
                raise ValueError
            slot = np.broadcast_to(slot, array.shape[:-1])
        except ValueError:
            raise InputError(
                f"values must have shape (..., {slot.size}, 4) for these slots, not {array.shape}"
            ) from None
        return self._assigner.decode(array.reshape(-1, 4).T, strips.take(slot.ravel(), axis=1)).reshape(array.shape)

    def slots(self, targets: Targets) -> Indices:
        """(T,) each target's flat slot: its row in `anchors`."""
        return self._locate(targets).slots()

    def dense(self, targets: Targets) -> list[DenseLevel]:
        """The same targets as one set of (images, rows, columns, anchors) tensors per level."""
        return densify(self._locate(targets))

    def _locate(self, targets: Targets) -> Located:
        if not isinstance(targets, Targets):
            raise InputError(f"expected the Targets that `encode` gives, or a batch's `targets`, not {type(targets)}")
        return Located(self.config, targets)


def _per_image(values: Any, name: str) -> Iterable[Any]:
    if not isinstance(values, Iterable):
        raise InputError(f"`{name}` must hold one array per image")
    return values


def _column(per_image: Sequence[ArrayLike] | None, counts: list[int], name: str) -> Array:
    if per_image is None:
        return np.zeros(sum(counts), np.uint8)
    parts = [as_numbers(part, f"`{name}`") for part in _per_image(per_image, name)]
    if [part.shape for part in parts] != [(count,) for count in counts]:
        raise InputError(f"`{name}` must hold one array per image, with one value for each of its boxes")
    return np.concatenate([np.zeros(0, np.uint8), *parts])
