"""torchvision's anchor generators."""

from collections.abc import Iterable, Sequence

from anchorprep.config.model import Config
from anchorprep.errors import InputError
from anchorprep.targets.layouts.retinanet import RetinaNet
from anchorprep.targets.layouts.table import layout_of
from anchorprep.trainers.syntax import numbers, require_equal_levels


def export(config: Config) -> str:
    if not isinstance(layout_of(config), RetinaNet):
        raise InputError(
            "torchvision takes sizes × ratios, not these anchors; fit that form with `anchorprep kmeans -c retinanet`"
        )
    require_equal_levels(config, "torchvision")

    def nested(rows: Iterable[Sequence[float]]) -> str:
        return "".join(f"        ({numbers(row)}{',' * (len(row) == 1)}),\n" for row in rows)

    sizes, ratios = nested(level.sizes for level in config.levels), nested(level.ratios for level in config.levels)
    return f"AnchorGenerator(\n    sizes=(\n{sizes}    ),\n    aspect_ratios=(\n{ratios}    ),\n)"
