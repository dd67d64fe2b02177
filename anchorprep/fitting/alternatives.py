"""When boxes go without targets, try the changes that might help, and see what each one costs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from anchorprep.detector.config import Config
from anchorprep.detector.layouts.table import layout_of
from anchorprep.detector.placement import Placed, Size, size_text
from anchorprep.detector.rules import validate
from anchorprep.errors import InputError
from anchorprep.fitting.options import FitOptions
from anchorprep.fitting.refit import Fitter
from anchorprep.runtime.workers import Workers
from anchorprep.scoring.figures import Figures, slots_per_image
from anchorprep.scoring.sample import sample_images
from anchorprep.targets.outcome import Outcome, by_shard, shard_outcome
from anchorprep.targets.result import Status
from anchorprep.targets.summary import mean

_MOST_BOXES = 200_000  # on a larger set, the changes are tried on a sample of this many
_ENLARGEMENTS = (1.5, 2)

Change = Literal["refit", "larger_input", "finer_level"]


class Option(Struct, frozen=True):
    """A change that would leave fewer boxes without a target. docs/ci.md describes each field."""

    change: Change
    description: str
    size: Size
    strides: list[int | None]
    slots_per_image: int
    lost: int
    recall: float
    mean_iou: float
    estimated: bool


def options_for(
    placed: Placed, config: Config, found: Figures, refitted: Config | None, rescue_iou: float | None, workers: Workers
) -> list[Option]:
    if not found.lost:
        return []
    is_estimated = found.trained > _MOST_BOXES
    tried_on = sample_images(placed, _MOST_BOXES, seed=0) if is_estimated else placed

    def outcome_with(changed: Config) -> Outcome:
        work = partial(shard_outcome, config=changed, rescue_iou=rescue_iou)
        return Outcome.join(by_shard(work, Placed.of(tried_on.rows, changed.resizing), workers, "trying changes"))

    lost_now = outcome_with(config).count(Status.LOST) if is_estimated else found.lost
    options = []
    for change, description, changed in _changes(config, placed, refitted):
        with suppress(InputError):  # past a limit, so no option
            outcome = outcome_with(validate(changed))
            if (lost := outcome.count(Status.LOST)) < lost_now:
                options.append(
                    Option(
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


def _changes(config: Config, placed: Placed, refitted: Config | None) -> Iterator[tuple[Change, str, Config]]:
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
            fit = Fitter(validate(finer), placed, FitOptions()).fit()
            yield "finer_level", f"A further level at stride {finer.strides[0]}, and a refit", fit.config
