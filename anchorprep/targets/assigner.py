"""Columns of boxes → targets, and back. The commands and `Encoder` share this code."""

from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from anchorprep import limits
from anchorprep.arrays import (
    Corners,
    Counts,
    Floats,
    Indices,
    Integers,
    Mask,
    namespace_of,
    offsets_of,
    owners,
    positions,
    spans,
    stable_order,
)
from anchorprep.boxes import area
from anchorprep.detector.config import Adaptive, BestShape, Config, Drop, Overlap, SideRatio
from anchorprep.detector.layouts import layout_of
from anchorprep.detector.placement import InputSizes, Size
from anchorprep.errors import InputError
from anchorprep.targets.coders import coder_for
from anchorprep.targets.matchers.adaptive import AdaptiveMatcher
from anchorprep.targets.matchers.cells import BestShapeMatcher, SideRatioMatcher
from anchorprep.targets.matchers.greedy import rescue
from anchorprep.targets.matchers.overlap import OverlapMatcher
from anchorprep.targets.matchers.pairs import NO_PAIRS, Boxes, Match, Matcher, Pairs
from anchorprep.targets.priors import Priors, Strips
from anchorprep.targets.result import Reason, Status, Targets, drop_reasons

_LEAST_AREA = 1e-20  # any smaller, and an IoU could underflow in float32


class Appraised(Struct, frozen=True):
    """How each box fares with the anchors, whatever the other boxes do."""

    has_area: Mask  # (N,) in float32, at the input's size
    placed_iou: Floats  # 0 for a matcher that goes by shape
    is_matched: Mask  # it meets the matcher's own threshold
    has_claim: Mask  # it would get a target if it were alone


class Assigner:
    """A config's anchors, matcher and coder at some input sizes."""

    def __init__(self, config: Config, sizes: tuple[Size, ...]) -> None:
        self._config, self._drop = config, None if config.drop.report_only or config.drop == Drop() else config.drop
        self.priors = priors = Priors(layout_of(config), sizes)
        self.matcher, self._coder = matcher_for(config.matcher, priors), coder_for(config.coder, priors)
        # For each strip, as the shards store them
        self._level = priors.level.astype(np.int16)[priors.strip_shape]
        self._anchor = priors.anchor.astype(np.int16)[priors.strip_shape]
        self._cell = priors.strip_cell.astype(np.int16)

    def assign(
        self,
        corners: Corners,
        counts: Counts,
        classes: Indices,
        ignored: Mask,
        inputs: InputSizes,
        rescue_iou: float | None = None,
        are_validated: bool = False,
    ) -> Targets:
        """Targets for (4, N) corners in input pixels, of which each image has `counts`.

        Without a `rescue_iou`, no box is rescued. Boxes without area or finite corners are skipped. But if they
        `are_validated`, such a box is a real one that is too thin for float32 at this size, and counts as lost.
        """
        if counts.max(initial=0) > limits.BOXES_PER_IMAGE:
            raise InputError(f"an image has {counts.max():,} boxes, over the limit of {limits.BOXES_PER_IMAGE:,}")
        offsets = offsets_of(counts)
        batches = list(spans(offsets_of(counts + 1), self.matcher.boxes_at_once))  # an empty image counts too
        parts = []
        for images in batches or [slice(0, 0)]:
            rows = slice(offsets[images.start], offsets[images.stop])
            columns = corners[:, rows], counts[images], classes[rows], ignored[rows], inputs.take(images)
            parts.append(self._assign(*columns, rescue_iou, are_validated))
        return Targets.join(parts)

    def boxes(self, corners: Corners, counts: Counts, inputs: InputSizes) -> tuple[Boxes, Mask]:
        """Corners within their inputs, in the form that matchers take; and which of them have area."""
        image, in_units = owners(counts), self.priors.in_units(corners)
        boxes = Boxes(in_units, image * self.priors.most_slots, self.priors.first_plane(inputs.of_image)[image])
        return boxes, (in_units[2] > in_units[0]) & (area(in_units) > _LEAST_AREA)

    def _assign(
        self,
        corners: Corners,
        counts: Counts,
        classes: Indices,
        ignored: Mask,
        inputs: InputSizes,
        rescue_iou: float | None,
        are_validated: bool,
    ) -> Targets:
        input_sides, is_finite = inputs.sides, np.isfinite(corners).all(axis=0)
        far_corner = input_sides.repeat(counts, axis=1)
        corners = np.minimum(np.fmax(corners, 0, order="C").reshape(2, 2, -1), far_corner).reshape(4, -1)
        boxes, has_area = self.boxes(corners, counts, inputs)
        is_usable = is_finite & has_area
        status = np.where(ignored, np.uint8(Status.IGNORED), np.uint8(Status.LOST))
        if not are_validated:
            status[~is_usable] = Status.SKIPPED

        if self._drop:
            is_usable &= drop_reasons(self._drop, corners, counts, ignored) == 0

        rows = (is_usable & ~ignored).nonzero()[0]
        boxes = boxes.take(rows)
        match = self.matcher.match(boxes) if len(rows) else Match(NO_PAIRS)
        pairs = match.positives
        status[rows.take(pairs.box)] = Status.ASSIGNED
        if rescue_iou is not None:
            rescued = rescue(boxes, match, self.matcher, self._coder, rescue_iou)
            status[rows[rescued.box]] = Status.RESCUED
            pairs = Pairs.join([pairs, rescued])

        by_box = stable_order(pairs.box)
        box, strips = pairs.box.take(by_box), pairs.strips.take(by_box, axis=1)
        row, first_keys = rows.take(box), np.arange(len(counts) + 1) * self.priors.most_slots
        target_offsets, ignore_offsets = row.searchsorted(offsets_of(counts)), match.ignored.searchsorted(first_keys)
        ignore_count = ignore_offsets[1:] - ignore_offsets[:-1]
        grid_x, grid_y = self._cell.take(strips)
        tx, ty, tw, th = self._coder.encode(boxes.corners.take(box, axis=1), strips)
        return Targets(
            config=self._config,
            input_width=input_sides[0],
            input_height=input_sides[1],
            box_count=counts,
            target_count=target_offsets[1:] - target_offsets[:-1],
            ignore_count=ignore_count,
            box_class=classes,
            box_xyxy=corners.T.astype(np.float32, order="C"),
            box_code=status,
            target_box=positions(counts).astype(np.int32).take(row),
            level=self._level.take(strips[0]),
            grid_y=grid_y,
            grid_x=grid_x,
            anchor=self._anchor.take(strips[0]),
            tx=tx,
            ty=ty,
            tw=tw,
            th=th,
            iou=pairs.iou.take(by_box),
            ignore_slots=(match.ignored - first_keys[:-1].repeat(ignore_count)).astype(np.int32),
        )

    def reasons(self, targets: Targets, inputs: InputSizes) -> Integers:
        """(N,) why the trainer gives each lost or rescued box no target; for the others, Reason.NONE."""
        status, corners = targets.box_code, targets.box_xyxy.T
        reasons: Integers = np.zeros(len(status), np.uint8)
        if self._drop:
            reasons = drop_reasons(self._drop, corners, targets.box_count, status == Status.IGNORED)
        unexplained = np.flatnonzero(((status == Status.LOST) | (status == Status.RESCUED)) & (reasons == 0))
        counts = np.diff(unexplained.searchsorted(offsets_of(targets.box_count)))
        found = self.appraise(corners[:, unexplained], counts, inputs)
        kinds = [Reason.SLOT_TAKEN, self.matcher.no_claim]
        reasons[unexplained] = np.select([found.has_claim, found.has_area], kinds, Reason.TOO_THIN)
        return reasons

    def appraise(self, corners: Corners, counts: Counts, inputs: InputSizes) -> Appraised:
        boxes, has_area = self.boxes(corners, counts, inputs)
        placed_iou, is_matched, has_claim = (np.zeros(boxes.total, dtype) for dtype in (np.float32, bool, bool))
        usable, step = np.flatnonzero(has_area), self.matcher.boxes_at_once
        for start in range(0, len(usable), step):
            rows = usable[start : start + step]
            placed_iou[rows], is_matched[rows], has_claim[rows] = self.matcher.appraise(boxes.take(rows))
        return Appraised(has_area, placed_iou, is_matched, has_claim)

    def strips(self, targets: Targets, inputs: InputSizes) -> Strips:
        """(2, T) where each target's slot lies. `inputs` are the targets' own."""
        first_plane = self.priors.first_plane(inputs.of_image).repeat(targets.target_count)
        shape = self.priors.first_shape.take(targets.level) + targets.anchor
        return self.priors.strips_at(first_plane + shape, np.stack([targets.grid_x, targets.grid_y]))

    def decode(self, values: Any, strips: Strips) -> Any:
        """(4, ..., n) values at n slots → (..., n, 4) xyxy in input pixels. A tensor gives a tensor."""
        with np.errstate(over="ignore"):  # an untrained network may predict anything
            return self.in_pixels(self._coder.decode(values, strips))

    def in_pixels(self, corners: Any) -> Any:
        """(4, ...) corners in the priors' units → (..., 4) xyxy in input pixels."""
        units = np.tile(self.priors.unit, 2).tolist()
        return namespace_of(corners).stack([edge * unit for edge, unit in zip(corners, units)], axis=-1)


@lru_cache(maxsize=64)
def assigner_for(config: Config, sizes: tuple[Size, ...]) -> Assigner:
    """Built once in each process, rather than once for each shard or batch."""
    return Assigner(config, sizes)


class Located:
    """Some targets, with their slots on the grids of their own images."""

    def __init__(self, targets: Targets) -> None:
        config, inputs = targets.config, targets.inputs
        self.targets = targets
        self.assigner = assigner_for(config, inputs.distinct or (config.resizing.usual_input,))
        self.strips = self.assigner.strips(targets, inputs)

    def slots(self) -> Indices:
        """(T,) each target's slot number within its image."""
        return self.assigner.priors.slots_at(self.strips)

    def keys(self) -> Indices:
        """(T,) equal for the targets that share a slot."""
        return self.targets.image * self.assigner.priors.most_slots + self.slots()

    def anchors(self) -> Floats:
        """(T, 4) each target's anchor as xyxy in input pixels."""
        xyxy: Floats = self.assigner.in_pixels(self.assigner.priors.corners_at(self.strips))
        return xyxy

    def decoded(self, rows: slice | Indices = slice(None)) -> Floats:
        """(n, 4) the box that each of these targets states, as xyxy in input pixels."""
        targets = self.targets
        values = np.stack([column[rows] for column in (targets.tx, targets.ty, targets.tw, targets.th)])
        xyxy: Floats = self.assigner.decode(values, self.strips[:, rows])
        return xyxy


def matcher_for(rule: BestShape | SideRatio | Overlap | Adaptive, priors: Priors) -> Matcher:
    match rule:
        case BestShape():
            return BestShapeMatcher(rule, priors)
        case SideRatio():
            return SideRatioMatcher(rule, priors)
        case Overlap():
            return OverlapMatcher(rule, priors)
        case Adaptive():
            return AdaptiveMatcher(rule, priors)
