"""Boxes → targets for one config. The `encode` command and training loops share this code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from anchorprep import limits
from anchorprep.arrays import Array, offsets_of, owners, positions, spans, stable_order
from anchorprep.boxes import area, as_rows
from anchorprep.config.model import Adaptive, BestShape, CellCoder, Config, Overlap, SideRatio
from anchorprep.errors import InputError
from anchorprep.targets.adaptive import AdaptiveMatcher
from anchorprep.targets.cells import BestShapeMatcher, SideRatioMatcher
from anchorprep.targets.coders import Cell, Coder, Offsets
from anchorprep.targets.dense import DenseLevel, densify
from anchorprep.targets.overlap import OverlapMatcher
from anchorprep.targets.pairs import NO_PAIRS, Boxes, Match, Matcher, Pairs
from anchorprep.targets.priors import Priors
from anchorprep.targets.rescue import rescue
from anchorprep.targets.result import Status, Targets

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_LEAST_AREA = 1e-20  # any smaller, and an IoU could underflow in float32


class Encoder:
    """Assigns boxes to slots as the config's trainer does, then rescues those left without a target."""

    def __init__(self, config: Config, *, rescue: bool = True, rescue_iou: float = 0.2) -> None:
        if not 0 <= rescue_iou <= 1:
            raise InputError(f"rescue_iou must be from 0 to 1, not {rescue_iou}")
        self.config = config
        self.priors = Priors(config)
        self._rescue_iou = rescue_iou if rescue else None
        self._matcher = _matcher(config, self.priors)
        self._coder = _coder(config, self.priors)
        self._limit = np.array(config.size * 2, np.float64)[:, None]
        # Enough to spread NumPy's overhead, few enough that the pairs stay in the CPU's cache.
        self._boxes_at_once = 8192 if isinstance(config.matcher, BestShape) else 1024

    @cached_property
    def anchors(self) -> Array:
        """(S, 4) every slot's anchor as xyxy in input pixels, by level, row, column and anchor."""
        return self._in_pixels(self.priors.corners)

    def encode(
        self,
        boxes: Sequence[ArrayLike],
        classes: Sequence[ArrayLike] | None = None,
        ignored: Sequence[ArrayLike] | None = None,
    ) -> Targets:
        """One (n, 4) xyxy array per image, in input pixels; optionally one (n,) array of each other kind.

        Boxes are clipped to the input. Those without area or finite corners are skipped.
        """
        rows = [as_rows(image, 4, "each image's boxes") for image in boxes]
        counts = [len(image) for image in rows]
        return self.encode_columns(
            np.concatenate([np.zeros((0, 4)), *rows]).T,
            np.array(counts, np.int64),
            _column(classes, counts, np.int32, "classes"),
            _column(ignored, counts, bool, "ignored"),
        )

    def encode_columns(self, corners: Array, counts: Array, classes: Array, ignored: Array) -> Targets:
        """`encode` for boxes laid end to end: (4, N) corners, (images,) counts, (N,) classes and flags."""
        if counts.max(initial=0) > limits.BOXES_PER_IMAGE:
            raise InputError(f"an image has {counts.max():,} boxes, over the limit of {limits.BOXES_PER_IMAGE:,}")
        offsets = offsets_of(counts)
        parts = []
        for images in list(spans(offsets_of(counts + 1), self._boxes_at_once)) or [slice(0, 0)]:
            rows = slice(offsets[images.start], offsets[images.stop])
            parts.append(self._encode(corners[:, rows], counts[images], classes[rows], ignored[rows]))
        return Targets.join(parts)

    def activate(self, outputs: ArrayLike) -> Array:
        """A network's raw (..., 4) box outputs → the form that targets have. Further channels pass unchanged."""
        values = np.array(outputs, np.float32)
        if values.ndim < 1 or values.shape[-1] < 4:
            raise InputError(f"outputs must end in an axis of tx, ty, tw, th; the shape is {values.shape}")
        squashed = values[..., : self._coder.sigmoids]
        squashed[...] = 0.5 + 0.5 * np.tanh(squashed / 2)  # the sigmoid, free of overflow
        return values

    def decode(self, values: Targets | ArrayLike, slots: ArrayLike | None = None) -> Array:
        """Targets, or activated (..., n, 4) values at (n,) slots, → xyxy boxes in input pixels of the same shape.

        Without `slots`, the values are those of all S slots, in the order of `anchors`.
        """
        if isinstance(values, Targets):
            return self.decode(values.values, self.slots(values))
        array = np.asarray(values, np.float32)
        slot = np.arange(self.priors.slots) if slots is None else np.asarray(slots, np.int64)
        if array.shape[-2:] != (*slot.shape[-1:], 4):
            raise InputError(f"values must have shape (..., {slot.size}, 4) for these slots, not {array.shape}")
        with np.errstate(over="ignore"):  # an untrained network may predict anything
            corners = self._coder.decode(array.reshape(-1, 4).T, np.broadcast_to(slot, array.shape[:-1]).ravel())
        return self._in_pixels(corners.T).reshape(array.shape)

    def slots(self, targets: Targets) -> Array:
        """(T,) each target's flat slot: its row in `anchors`."""
        return self.priors.slot_at(self.priors.shape_of(targets.level, targets.anchor), targets.grid_x, targets.grid_y)

    def dense(self, targets: Targets) -> list[DenseLevel]:
        """The same targets as one set of (images, rows, columns, anchors) tensors per level."""
        return densify(targets, self.slots(targets), self.priors)

    def _in_pixels(self, corners: Array) -> Array:
        return np.multiply(corners, np.tile(self.priors.unit, 2), dtype=np.float32, order="C")

    def _encode(self, corners: Array, counts: Array, classes: Array, ignored: Array) -> Targets:
        finite = np.isfinite(corners).all(axis=0)
        corners = np.minimum(np.fmax(corners, 0, order="C"), self._limit)
        in_units = self.priors.in_units(corners)
        usable = finite & (in_units[2] > in_units[0]) & (area(in_units) > _LEAST_AREA)
        code = np.where(usable, np.where(ignored, Status.IGNORED, Status.LOST), Status.SKIPPED).astype(np.uint8)
        rows, image = (usable & ~ignored).nonzero()[0], owners(counts)

        boxes = Boxes(in_units, image * self.priors.slots).take(rows)
        match = self._matcher.match(boxes) if len(rows) else Match(NO_PAIRS)
        pairs = match.positives
        code[rows[pairs.box]] = Status.ASSIGNED
        if self._rescue_iou is not None:
            rescued = rescue(boxes, match, self._matcher, self._coder, self._rescue_iou)
            code[rows[rescued.box]] = Status.RESCUED
            pairs = Pairs.join([pairs, rescued])
        pairs = pairs.take(stable_order(pairs.box))

        row = rows[pairs.box]
        target_offsets = row.searchsorted(offsets_of(counts))
        ignore_offsets = match.ignored.searchsorted(np.arange(len(counts) + 1) * self.priors.slots)
        level, grid_y, grid_x, anchor = self.priors.position.take(pairs.slot, axis=0).T.copy()
        tx, ty, tw, th = self._coder.encode(boxes.corners.take(pairs.box, axis=1), pairs.slot)
        return Targets(
            box_count=counts,
            target_count=target_offsets[1:] - target_offsets[:-1],
            ignore_count=ignore_offsets[1:] - ignore_offsets[:-1],
            box_class=classes,
            box_xyxy=corners.T.astype(np.float32, order="C"),
            box_code=code,
            target_box=positions(counts).astype(np.int32)[row],
            level=level,
            grid_y=grid_y,
            grid_x=grid_x,
            anchor=anchor,
            tx=tx,
            ty=ty,
            tw=tw,
            th=th,
            iou=pairs.iou,
            ignore_slots=(match.ignored % self.priors.slots).astype(np.int32),
        )


def _matcher(config: Config, priors: Priors) -> Matcher:
    match config.matcher:
        case BestShape() as shape_rule:
            return BestShapeMatcher(shape_rule, config, priors)
        case SideRatio() as ratio_rule:
            return SideRatioMatcher(ratio_rule, config, priors)
        case Overlap() as overlap_rule:
            return OverlapMatcher(overlap_rule, priors)
        case Adaptive() as adaptive_rule:
            return AdaptiveMatcher(adaptive_rule, priors)


def _coder(config: Config, priors: Priors) -> Coder:
    return Cell(config.coder, config, priors) if isinstance(config.coder, CellCoder) else Offsets(config.coder, priors)


def _column(per_image: Sequence[ArrayLike] | None, counts: list[int], dtype: type, name: str) -> Array:
    if per_image is None:
        return np.zeros(sum(counts), dtype)
    parts: list[Array] = [np.asarray(part, dtype) for part in per_image]
    if [part.shape for part in parts] != [(count,) for count in counts]:
        raise InputError(f"`{name}` must hold one array per image, with one value for each of its boxes")
    return np.concatenate([np.zeros(0, dtype), *parts])
