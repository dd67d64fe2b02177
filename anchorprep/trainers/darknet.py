"""Darknet's .cfg files."""

from itertools import chain

from anchorprep.config.model import BestShape, CellCoder, Config, Level
from anchorprep.trainers.syntax import flat, masks, number, numbers, yolo_anchors


def export(config: Config) -> str:
    pairs = yolo_anchors(config, "darknet")
    classes = len(config.classes) if config.classes else None

    def section(name: str, level: Level, lines: list[str]) -> str:
        count = len(level.anchors)
        filters = count * (classes + 5) if classes else f"{count} * (classes + 5)"
        comment = f"# stride {level.stride}; the convolution before needs filters={filters}"
        tail = [f"classes={classes}"] * bool(classes) + [f"num={len(pairs)}"]
        tail += [f"scale_x_y = {number(level.scale_xy)}"] * (level.scale_xy != 1)
        tail += ["new_coords=1"] * (config.coder == CellCoder("sqrt"))
        return "\n".join([comment, f"[{name}]", *lines, *tail])

    if len(config.levels) == 1:
        (level,) = config.levels
        cells = (side / (level.stride or 1) for side in chain(*level.anchors))
        return section("region", level, [f"anchors = {numbers(cells)}"])
    heads = [
        section("yolo", level, [f"mask = {numbers(mask, ',')}", f"anchors = {flat(pairs)}"])
        for level, mask in zip(config.levels, masks(config))
    ]
    is_v4 = isinstance(config.matcher, BestShape) and config.matcher.also_above is not None
    return "\n\n".join(heads if is_v4 or config.coder == CellCoder("sqrt") else heads[::-1])
