"""How one box is encoded, with its numbers put into the config's formulas."""

from collections.abc import Iterator
from math import log
from textwrap import fill

import numpy as np

from anchorprep.arrays import Floats
from anchorprep.detector.config import Adaptive, BestShape, Config, OffsetCoder, Overlap, SideRatio
from anchorprep.detector.placement import Size, Window, size_text
from anchorprep.targets.assigner import Located
from anchorprep.targets.coders import sigmoid_count

_WIDTH = 100  # of a terminal
_Formulas = tuple[str, str]  # of a value, and of the box's centre or side from that value


def placing(photo: Size, window: Window) -> str:
    corner = f"({window.left}, {window.top})"
    return (
        f"The photo of {size_text(photo)} is scaled to {size_text(window.size)}, and placed at {corner} in the input."
    )


def explanation(located: Located, shape_ious: Floats, lost_reason: str | None) -> Iterator[str]:
    """For the targets of one box."""
    targets, box = located.targets, located.targets.box_xyxy[0].astype(float)
    (x, y), (width, height) = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    place = f"its centre at ({x:.5g}, {y:.5g}) and is {width:.5g} × {height:.5g}"
    yield f"In an input of {size_text(targets.inputs.largest)}, the box has {place}."
    yield "\n1. Its IoU with each anchor's shape, both on one centre"
    yield from _shape_ious(located, shape_ious)
    yield "\n2. Its slots"
    yield _paragraph(_rule(targets.config))
    if not len(targets.tx):
        yield f"   This box gets no target: {lost_reason or 'it has no area'}."
        return
    best = int(targets.iou.argmax())
    yield _paragraph(_slots(located, best))
    anchor = located.anchors()[best].astype(float)
    formulas = [_formulas(located, best, channel, box, anchor) for channel in range(4)]
    yield "\n3. The target in that slot"
    for channel, (name, value) in enumerate(zip(("tx", "ty", "tw", "th"), targets.values[best].tolist())):
        raw = _raw(value) if channel < sigmoid_count(targets.config.coder) else "; the raw output is the same"
        yield f"   {name} = {formulas[channel][0]} = {value:.4f}{raw}"
    yield "\n4. Decoding it again"
    decoded = located.decoded()[best].astype(float)
    found = [*(decoded[:2] + decoded[2:]) / 2, *(decoded[2:] - decoded[:2])]
    yield from (f"   {name} = {formula} = {value:.5g}" for name, (_, formula), value in zip("xywh", formulas, found))
    yield f"   The corners are {', '.join(f'{corner:g}' for corner in decoded.round(2) + 0)}."


def _paragraph(sentences: str) -> str:
    return fill(sentences, _WIDTH, initial_indent="   ", subsequent_indent="   ")


def _shape_ious(located: Located, shape_ious: Floats) -> Iterator[str]:
    priors = located.assigner.priors
    for level, stride in enumerate(located.targets.config.strides):
        here, start = priors.level == level, f"   level {level}, stride {stride or 'whole':<4}"
        shapes, ious = [f"{w:.0f}×{h:.0f}" for w, h in priors.shapes.T[here].tolist()], shape_ious[here].tolist()
        if max(np.bincount(priors.level)) <= 5:  # so that a level is one line
            yield f"{start} {''.join(f'{shape:>9} {iou:.2f}' for shape, iou in zip(shapes, ious))}"
        else:
            yield f"{start} {' '.join(f'{iou:.2f}' for iou in ious)}   best: {shapes[np.argmax(ious)]}"


def _rule(config: Config) -> str:
    match config.matcher:
        case BestShape(also_above):
            others = f", and so does any other above {also_above:g}" if also_above and also_above < 1 else ""
            return f"The anchor with the highest of these IoUs wins{others}, in the cell that holds the box's centre."
        case SideRatio(limit):
            return (
                f"Every anchor with both sides within a factor of {limit:g} of the box's wins, in the cell that holds "
                "the box's centre and in the nearer neighbour on each axis."
            )
        case Overlap(positive=positive):
            return (
                f"Anchors are compared where they lie on the grid. Every slot with an IoU of at least {positive:g} "
                "wins, and so does the box's best slot."
            )
        case Adaptive(nearest):
            return (
                f"Of the {nearest} nearest slots on each level, those win that are centred in the box and whose IoU "
                "reaches those slots' mean plus their standard deviation."
            )


def _slots(located: Located, best: int) -> str:
    targets = located.targets
    level, count = int(targets.level[best]), len(targets.tx)
    width, height = located.assigner.priors.shapes[:, located.assigner.priors.first_shape[level] + targets.anchor[best]]
    subject = "Here that is" if count == 1 else f"Here {count} slots win. The best is"
    matcher = targets.config.matcher
    is_forced = isinstance(matcher, Overlap) and targets.iou[best] < matcher.positive
    return (
        f"{subject} anchor {targets.anchor[best]} ({width:.5g} × {height:.5g}) of level {level}, in column "
        f"{targets.grid_x[best]} and row {targets.grid_y[best]}, with an IoU of {targets.iou[best]:.3f}"
        f"{', which wins only as the best' * bool(is_forced)}."
    )


def _formulas(located: Located, target: int, channel: int, box: Floats, anchor: Floats) -> _Formulas:
    """For tx, ty, tw or th. `box` and `anchor` are xyxy in input pixels."""
    targets, axis, is_side = located.targets, channel % 2, channel >= 2
    coder, level, value = (
        targets.config.coder,
        targets.config.levels[targets.level[target]],
        f"{targets.values[target, channel]:.4f}",
    )
    centre, anchor_centre = (f"{(each[axis] + each[axis + 2]) / 2:.5g}" for each in (box, anchor))
    side, anchor_side = (f"{each[axis + 2] - each[axis]:.5g}" for each in (box, anchor))
    if isinstance(coder, OffsetCoder):
        weight = coder.weights[channel]
        times, over = ("", "") if weight == 1 else (f"{weight:g} · ", f" / {weight:g}")
        if is_side:
            return f"{times}ln({side} / {anchor_side})", f"{anchor_side} · exp({value}{over})"
        return (
            f"{times}({centre} − {anchor_centre}) / {anchor_side}",
            f"{anchor_centre} + {value}{over} · {anchor_side}",
        )
    if is_side and coder.size == "log":
        return f"ln({side} / {anchor_side})", f"{anchor_side} · exp({value})"
    if is_side:
        return f"σ(t) = √({side} / {anchor_side}) / 2", f"{anchor_side} · (2 · {value})²"
    cell, stride, reach = (targets.grid_y if axis else targets.grid_x)[target], level.stride, f"{level.scale_xy:g}"
    if level.scale_xy == 1:
        return f"σ(t) = {centre} / {stride} − {cell}", f"({cell} + {value}) · {stride}"
    return (
        f"σ(t) = ({centre} / {stride} − {cell} − ½) / {reach} + ½",
        f"({cell} + ½ + ({value} − ½) · {reach}) · {stride}",
    )


def _raw(value: float) -> str:
    """The output before the sigmoid."""
    if not 0 < value < 1:
        return "; no finite raw t gives that"
    return f"; raw t = ln({value:.4f} / {1 - value:.4f}) = {log(value / (1 - value)):.4f}"
