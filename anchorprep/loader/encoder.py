"""Targets for a training loop: one array of boxes for each image in, and checked arguments throughout."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from anchorprep.arguments import as_flags, as_floats, as_indices, as_numbers, as_rows
from anchorprep.arrays import Array, Corners, Counts, Floats, Indices, Mask, namespace_of
from anchorprep.config_files import ConfigLike, load_config
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import layout_of
from anchorprep.detector.placement import InputSizes, Size, SizeLike, holds, parse_size, size_text
from anchorprep.detector.rules import input_faults
from anchorprep.errors import InputError
from anchorprep.loader.tensors import TensorTargets, arrays_of, like
from anchorprep.targets.assigner import Assigner, Located, assigner_for
from anchorprep.targets.coders import sigmoid_count
from anchorprep.targets.dense import DenseLevel, densify
from anchorprep.targets.matchers.greedy import rescue_floor
from anchorprep.targets.result import Status, Targets

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from anchorprep.loader.batch import Batch


_KEYS_OF_SLOTS = ("priors", "anchors", "levels", "coder")  # the config's keys that say what a target means
_MOST_OVERHANG = 1.125  # of the input's side: as far as a box may reach and still be clipped
_CLASS_STOP = 2**31  # classes are stored as int32


class Encoder:
    """Assigns boxes to slots as the config's trainer does. `config` is anything that `-c` takes, or a `Config`."""

    def __init__(self, config: ConfigLike, *, rescue: bool | None = None, rescue_iou: float | None = None) -> None:
        self.config = load_config(config)
        self.size = self.config.resizing.usual_input  # serves wherever a method is given no other
        self._rescue_iou = rescue_floor(rescue, rescue_iou)
        self._is_of_a_batch = False

    def at(self, size: Size) -> Encoder:
        """The same encoder for a batch of this size."""
        sized = copy(self)
        sized.size, sized._is_of_a_batch = size, True
        vars(sized).pop("anchors", None)
        return sized

    def prepare(self, photos: Sequence[Any]) -> Batch:
        """Paths, PIL images or arrays → a batch without boxes, with the pixels that `anchorprep encode` would store."""
        from anchorprep.loader.batch import prepared  # which loads OpenCV

        return prepared(self, photos)

    @cached_property
    def anchors(self) -> Floats:
        """(S, 4) every slot's anchor as xyxy in input pixels, by level, row, column and anchor."""
        return self.anchors_at(self.size)

    def anchors_at(self, size: SizeLike) -> Floats:
        """`anchors` for an input of another width and height."""
        assigner = self._assigner(size)
        xyxy: Floats = assigner.in_pixels(assigner.priors.corners_at(assigner.priors.every_slot))
        return xyxy

    def encode(
        self,
        boxes: Sequence[ArrayLike],
        classes: Sequence[ArrayLike] | None = None,
        ignored: Sequence[ArrayLike] | None = None,
        *,
        size: SizeLike | None = None,
    ) -> Targets:
        """One (n, 4) xyxy array per image, in input pixels; optionally one (n,) array of each other kind.

        `size` is the batch's padded width and height. Boxes are clipped to it, or refused if they reach far past it;
        those without area or finite corners are skipped.
        """
        rows = [as_rows(image, 4, "each image's boxes") for image in _per_image(boxes, "boxes")]
        counts, corners = [len(image) for image in rows], np.concatenate([np.zeros((0, 4)), *rows]).T
        self._assigner(size)  # a size that the detector cannot take is the first fault to name
        self._require_near(corners, size)
        require_pixels(corners, "the boxes")
        return self.encode_columns(
            corners,
            np.array(counts, np.int64),
            as_indices(_column(classes, counts, "classes"), "`classes`", 0, _CLASS_STOP).astype(np.int32),
            as_flags(_column(ignored, counts, "ignored"), "`ignored`"),
            size,
        )

    def activate(self, outputs: Any) -> Any:
        """A network's raw (..., 4) box outputs → the form that targets have. Further channels pass unchanged.

        Here and in `decode`, a PyTorch tensor or a JAX array gives one of its kind, with its gradient.
        """
        values = as_floats(outputs, "outputs")
        if values.ndim < 1 or values.shape[-1] < 4:
            raise InputError(f"outputs must end in an axis of tx, ty, tw, th; the shape is {tuple(values.shape)}")
        xp, count = namespace_of(values), sigmoid_count(self.config.coder)
        squashed = 0.5 + 0.5 * xp.tanh(values[..., :count] / 2)  # the sigmoid, free of overflow
        return xp.concat([squashed, values[..., count:]], axis=-1)

    def decode(self, values: Any, slots: ArrayLike | None = None, *, size: SizeLike | None = None) -> Any:
        """Targets, or activated (..., n, 4) values at (n,) slots, → xyxy boxes in input pixels of the same shape.

        Without `slots`, the values are those of all S slots, in the order of `anchors`. Targets know their own size.
        """
        if isinstance(values, Targets | TensorTargets):
            return like(values, self._locate(values).decoded())
        assigner = self._assigner(size)
        array, strips = as_floats(values, "values"), assigner.priors.every_slot
        count = strips.shape[1]
        slot = np.arange(count) if slots is None else as_indices(slots, "slots", -count, count)
        try:
            if array.shape[-2:] != (*slot.shape[-1:], 4):
                raise ValueError
            np.broadcast_to(slot, array.shape[:-1])
        except ValueError:
            raise InputError(
                f"values must have shape (..., {slot.size}, 4) for these slots, not {tuple(array.shape)}"
            ) from None
        slot = slot.reshape((1,) * (array.ndim - 1 - slot.ndim) + slot.shape)
        return assigner.decode(namespace_of(array).moveaxis(array, -1, 0), strips.take(slot, axis=1))

    def slots(self, targets: Targets | TensorTargets) -> Any:
        """(T,) each target's flat slot: its row in the anchors of its own image's input size."""
        return like(targets, self._locate(targets).slots())

    def dense(self, targets: Targets | TensorTargets, *, size: SizeLike | None = None) -> list[DenseLevel]:
        """The same targets as one set of (images, rows, columns, anchors) tensors per level.

        The tensors are those of one input size: by default the largest width and height among the images'. Smaller
        images count as padded on the right and at the bottom. As the anchors of coarse levels move with the padding,
        the boxes are then assigned afresh, as a trainer does with such a batch.
        """
        located = self._locate(targets)
        own_sizes = located.assigner.priors.sizes
        largest = max(width for width, _ in own_sizes), max(height for _, height in own_sizes)
        common = largest if size is None else parse_size(size)
        if not holds(common, largest):
            raise InputError(f"size {size_text(common)} is smaller than these images' inputs, {size_text(largest)}")
        if own_sizes != (common,):
            located = self._locate(self.assign_again(located.targets, common))
        return [DenseLevel(*(like(targets, tensor) for tensor in level)) for level in densify(located)]

    def _require_near(self, corners: Corners, size: SizeLike | None) -> None:
        """Boxes far past the input are at another scale, or their image stands the other way round."""
        sides = self.size if size is None else parse_size(size)
        has_own_size = size is None and self.config.resize == "shortest" and not self._is_of_a_batch
        farthest = corners[2:].max(axis=1, initial=0, where=np.isfinite(corners[2:]))
        for edge, side in zip(farthest.tolist(), sides):
            if edge > side * (1 if has_own_size and side == min(sides) else _MOST_OVERHANG):
                raise InputError(
                    f"a box reaches to {edge:g}, beyond the input of {size_text(sides)}; pass the batch's own input as "
                    "size=(width, height), or clip the boxes to it"
                )

    def _assigner(self, size: SizeLike | None) -> Assigner:
        return _checked_assigner(self.config, self.size if size is None else parse_size(size))

    def encode_columns(
        self, corners: Corners, counts: Counts, classes: Indices, ignored: Mask, size: SizeLike | None
    ) -> Targets:
        """For the package itself, whose columns need no checks."""
        assigner = self._assigner(size)
        inputs = InputSizes.same(assigner.priors.sizes[0], len(counts))
        return assigner.assign(corners, counts, classes, ignored, inputs, self._rescue_iou)

    def assign_again(self, targets: Targets, size: Size) -> Targets:
        """The same boxes in an input that is padded to this size."""
        corners = np.where(targets.box_code == Status.SKIPPED, np.nan, targets.box_xyxy.T.astype(np.float64))
        return self.encode_columns(
            corners, targets.box_count, targets.box_class, targets.box_code == Status.IGNORED, size
        )

    def _locate(self, targets: Targets | TensorTargets) -> Located:
        targets = arrays_of(targets)
        if not isinstance(targets, Targets):
            raise InputError(f"expected the Targets that `encode` gives, or a batch's `targets`, not {type(targets)}")
        if any(getattr(targets.config, key) != getattr(self.config, key) for key in _KEYS_OF_SLOTS):
            raise InputError(
                "these Targets are another encoder's, whose anchors or coder differ; pass them to that one"
            )
        return Located(targets)


@lru_cache(maxsize=64)
def _checked_assigner(config: Config, size: Size) -> Assigner:
    layout, usual = layout_of(config), config.resizing.usual_input
    if layout.has_one_size and size != usual:
        raise InputError(f"this detector's grids exist at size {size_text(usual)} alone")
    for fault in input_faults(layout, size):
        raise InputError(fault)
    return assigner_for(config, (size,))


def require_pixels(corners: Corners, name: str) -> None:
    """Boxes that all lie within the first pixel were meant as fractions of the image."""
    with_area = corners[:, (corners[2:] > corners[:2]).all(axis=0)]
    if with_area.size and with_area.max() <= 1 + 1e-6:
        raise InputError(
            f"{name} all lie within 0 to 1, so they look like fractions; multiply them by the image's sides"
        )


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
