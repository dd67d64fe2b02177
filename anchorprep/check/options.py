"""When boxes go without targets, try the changes that might help, and see what each one costs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from anchorprep.check.figures import Figures, slots_per_image
from anchorprep.check.verdict import loses_many
from anchorprep.detector.config import Config
from anchorprep.detector.layouts import layout_of
from anchorprep.detector.placement import Placed, Size, size_text
from anchorprep.detector.rules import validate
from anchorprep.errors import InputError
from anchorprep.fitting.boxes import BoxesToFit
from anchorprep.fitting.fit import fit_afresh
from anchorprep.targets.outcome import Outcome, mean, outcome_of
from anchorprep.targets.result import Status

_ENLARGEMENTS = (1.5, 2)

ChangeKind = Literal["refit", "larger_input", "finer_level"]


class Alternative(Struct, frozen=True):
    """A change that would leave fewer boxes without a target. docs/ci.md describes each field."""

    change: ChangeKind
    description: str
    size: Size
    strides: list[int | None]
    slots_per_image: int
    lost: int
    recall: float
    mean_iou: float
    estimated: bool


def options_for(
    boxes: BoxesToFit, config: Config, found: Figures, refitted: Config | None, rescue_iou: float | None
) -> list[Alternative]:
    """They are tried on the sample, which for a small set is all of it."""
    if not loses_many(found):
        return []
    rows = boxes.sample.placed.rows
    is_estimated = len(boxes.sample.image) < found.trained

    def outcome_with(changed: Config) -> Outcome:
        return outcome_of(Placed.of(rows, changed.resizing), changed, rescue_iou, boxes.workers)

    lost_now = outcome_with(config).count(Status.LOST) if is_estimated else found.lost
    options = []
    for change, description, changed in _changes(config, boxes, refitted):
        with suppress(InputError):  # past a limit, so no option
            outcome = outcome_with(validate(changed))
            if (lost := outcome.count(Status.LOST)) < lost_now:
                options.append(
                    Alternative(
                        change=change,
                        description=description,
                        size=changed.resizing.size,
                        strides=changed.strides,
                        slots_per_image=slots_per_image(changed),
                        lost=round(found.lost * lost / lost_now),
                        recall=outcome.count(Status.ASSIGNED) / len(outcome.shape_iou),
                        mean_iou=mean(outcome.shape_iou),
                        estimated=is_estimated,
                    )
                )
    return options


def _changes(config: Config, boxes: BoxesToFit, refitted: Config | None) -> Iterator[tuple[ChangeKind, str, Config]]:
    layout, resizing = layout_of(config), config.resizing
    if refitted:
        yield "refit", "Refit the anchors", refitted
    for factor in () if layout.has_one_size else _ENLARGEMENTS:
        step = 1 if resizing.mode == "shortest" else layout.size_step
        width, height = (round(side * factor / step) * step for side in resizing.size)
        description = f"The same anchors at size {size_text((width, height))}"
        yield "larger_input", description, replace(config, size=(width, height))
    if finer := layout.with_finer_level():
        with suppress(InputError):
            sampled = BoxesToFit(boxes.sample.placed, boxes.class_names, boxes.workers)
            fit = fit_afresh(validate(finer), sampled, sum(layout_of(finer).counts))
            yield "finer_level", f"A further level at stride {finer.strides[0]}, and a refit", fit.config
