"""The matchers and the rescue pass, written plainly on one image's full slots × boxes matrix."""

import numpy as np

from anchorprep import box_iou
from anchorprep.detector.config import Adaptive, BestShape, Overlap
from anchorprep.detector.layouts import layout_of
from anchorprep.targets.priors import Priors


def greedy(iou):
    """Slot → box. argmax takes the lowest slot, then the lowest box."""
    iou, taken = iou.copy(), {}
    while iou.size and iou.max() > 0:
        slot, box = np.unravel_index(iou.argmax(), iou.shape)
        taken[slot] = box
        iou[slot], iou[:, box] = 0, 0
    return taken


def assign(encoder, xyxy, floor, size):
    """The sets of original (slot, box) pairs, of rescued ones, and of ignored slots."""
    priors = Priors(layout_of(encoder.config), [size])
    boxes, anchors = priors.in_units(xyxy.T).T, priors.corners_at(priors.every_slot).T
    rule, ignored = encoder.config.matcher, set()
    if isinstance(rule, Overlap):
        offered = box_iou(anchors, boxes)
        pairs, ignored = _by_overlap(rule, offered)
    elif isinstance(rule, Adaptive):
        pairs, offered = _adaptive(rule, priors, anchors, boxes)
    else:
        pairs, offered = _by_shape(rule, priors, boxes)
    offered = np.where(offered >= np.float32(floor), offered, 0)
    offered[[*(slot for slot, _ in pairs), *ignored]] = 0
    offered[:, [box for _, box in pairs]] = 0
    return pairs, set(greedy(offered).items()), ignored


def _by_overlap(rule, iou):
    best, owner = iou.max(axis=1), iou.argmax(axis=1)
    positive = {slot: owner[slot] for slot in np.flatnonzero(best >= rule.positive)}
    if rule.best_slot == "one_to_one":
        positive |= greedy(iou)
    elif rule.best_slot in ("first_box", "last_box"):
        claims = list(enumerate(iou.argmax(axis=0)))
        positive |= {slot: box for box, slot in (claims if rule.best_slot == "last_box" else claims[::-1])}
    elif rule.best_slot == "own_ties":
        for box in np.flatnonzero(iou.max(axis=0) >= np.float32(rule.min_iou)):
            positive |= dict.fromkeys(np.flatnonzero(iou[:, box] == iou[:, box].max()), box)
    else:
        positive |= {slot: owner[slot] for slot in np.flatnonzero((iou == iou.max(axis=0)).any(axis=1))}
    return set(positive.items()), set(np.flatnonzero(best >= np.float32(rule.ignore or 2))) - set(positive)


def _adaptive(rule, priors, anchors, boxes):
    iou, centres = box_iou(anchors, boxes), (anchors[:, :2] + anchors[:, 2:]) / 2
    inside = (np.minimum(centres[:, None] - boxes[:, :2], boxes[:, 2:] - centres[:, None]) > 0.01).all(axis=2)
    positive = np.zeros(iou.shape, bool)
    for box, corners in enumerate(boxes):
        distance = np.hypot(*(centres.astype(float) - (corners[:2] + corners[2:]) / 2).T)
        levels = np.split(np.arange(len(centres)), priors.level_offsets[0, 1:-1])
        near = np.concatenate([slots[distance[slots].argsort()[: rule.nearest]] for slots in levels])
        positive[near, box] = iou[near, box] >= iou[near, box].mean() + iou[near, box].std(ddof=1)
    contest = np.where(positive & inside, iou, 0)
    return {(slot, contest[slot].argmax()) for slot in np.flatnonzero(contest.any(axis=1))}, iou * inside


def _by_shape(rule, priors, boxes):
    pairs, last = set(), {}
    offered, shapes = np.zeros((priors.most_slots, len(boxes)), np.float32), priors.shapes.T.astype(np.float32)
    for box, (x1, y1, x2, y2) in enumerate(boxes):
        size = np.array([x2 - x1, y2 - y1])
        iou = box_iou(np.c_[0 * shapes, shapes], np.r_[0 * size, size][None])[:, 0]
        for shape, level in enumerate(priors.level):
            stride, grid = priors.layout.levels[level].stride, priors.grids[0, level].tolist()
            u, v = (float(x1) + float(x2)) / 2 / stride, (float(y1) + float(y2)) / 2 / stride
            cells = [(v, u)]
            if not isinstance(rule, BestShape):
                cells += [(v, u - 0.5)] * (u % 1 < 0.5 and u > 1) + [(v - 0.5, u)] * (v % 1 < 0.5 and v > 1)
                cells += [(v, u + 0.5)] * ((grid[1] - u) % 1 < 0.5 and grid[1] - u > 1)
                cells += [(v + 0.5, u)] * ((grid[0] - v) % 1 < 0.5 and grid[0] - v > 1)
            slots = [
                priors.level_offsets[0, level]
                + np.ravel_multi_index((int(y), int(x), priors.anchor[shape]), grid, "clip")
                for y, x in cells
            ]
            ratio = size / shapes[shape]
            if isinstance(rule, BestShape):
                offered[slots[0], box] = iou[shape]
                if shape == iou.argmax() or iou[shape] > (rule.also_above or 2):
                    pairs.add((slots[0], box))
                    last[slots[0]] = box
            else:
                offered[slots[0], box] = iou[shape] * (ratio.max() < 4)
                pairs |= {(slot, box) for slot in slots if max(*ratio, *(1 / ratio)) < rule.limit}
    return set(last.items()) if rule == BestShape() else pairs, offered
