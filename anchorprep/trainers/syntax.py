"""Numbers and lists as trainers write them, in both directions."""

import re
from collections.abc import Iterable, Sequence
from textwrap import indent, wrap
from typing import TypeVar

from msgspec.structs import replace

from anchorprep.detector.config import Config, Pair
from anchorprep.detector.layouts import Layout, RetinaNet, Yolo, layout_of
from anchorprep.errors import InputError

L = TypeVar("L", bound=Layout)
Nested = list["float | Nested"]

LevelRows = list[tuple[float, ...]]
_DEEPEST = 8  # a printed tensor has up to six levels of brackets
_LARGEST = 1e6
NO_ANCHORS_IN_CHECKPOINTS = (
    "A checkpoint holds no anchors, so build the model in the same way for training and before you load one."
)


def number(value: float) -> str:
    return f"{value:.10f}".rstrip("0").rstrip(".")


def numbers(values: Iterable[float], between: str = ", ") -> str:
    return between.join(map(number, values))


def flat(anchors: Iterable[Pair], between: str = ",  ") -> str:
    return between.join(numbers(pair, ",") for pair in anchors)


def lists(rows: Iterable[Iterable[float]], between: str = ", ") -> str:
    """[[1, 2], [3, 4]]"""
    return "[" + ", ".join(f"[{numbers(row, between)}]" for row in rows) + "]"


def commented(advice: str, *lines: str) -> str:
    return "\n".join([*(f"# {line}" for line in wrap(advice, 110, break_on_hyphens=False)), *lines])


def python_function(imports: str, parameters: str, body: list[str]) -> str:
    statements = indent("\n".join(body), "    ")
    return f"{imports}\n\n\ndef build_model({parameters}):\n{statements}"


def with_builder(advice: str, builder: str | None, expression: str) -> str:
    """The function stands in the comment, so that the text remains one expression."""
    if builder is None:
        return commented(advice, expression)
    comment = [f"# {line}".rstrip() for line in ("", *builder.splitlines())]
    return commented(f"{advice} This function does so; --function prints it alone.", *comment, expression)


def layout_for(config: Config, kind: type[L], trainer: str, preset: str) -> L:
    if not isinstance(layout := layout_of(config), kind):
        raise InputError(f"{trainer}'s syntax cannot express {config.priors} anchors; it goes with -c {preset}")
    return layout


def yolo_rows(config: Config, trainer: str) -> list[tuple[Pair, ...]]:
    """Each level's anchors, finest first, for a trainer that has no masks."""
    layout = layout_for(config, Yolo, trainer, "yolov5")
    if sorted(position for mask in layout.masks for position in mask) != list(range(len(layout.listed))):
        raise InputError(
            f"{trainer} puts each anchor on exactly one level, unlike these masks; refit with `anchorprep kmeans`"
        )
    require_equal_levels(layout, trainer)
    return [layout.anchors_of(level) for level in config.levels]


def require_equal_levels(layout: Layout, trainer: str) -> None:
    if len(set(layout.counts)) > 1:
        raise InputError(
            f"{trainer} needs the same number of anchors on every level; refit such a config, without -k or with "
            "--objective iou"
        )


def without_comments(text: str) -> str:
    return re.sub(r"#.*", "", text)


def nested(text: str) -> Nested:
    """Numbers, in whatever brackets, with commas, semicolons or spaces between them."""
    stack: list[Nested] = [[]]
    for word in re.findall(r"[\[\]()]|[^\s,;\[\]()]+", text):
        if word in "[(" and len(stack) <= _DEEPEST:
            stack.append([])
        elif word in "])" and len(stack) > 1:
            inner = stack.pop()
            stack[-1].append(inner)
        elif word in "[]()":
            raise InputError("the brackets do not pair up; paste the whole list")
        else:
            stack[-1].append(_pasted_number(word))
    if len(stack) > 1:
        raise InputError("the brackets do not pair up; paste the whole list")
    return stack[0]


def _pasted_number(word: str) -> float:
    try:
        if 0 <= float(word) <= _LARGEST:
            return float(word)
    except ValueError:
        pass
    raise InputError(f'{word[:50]!r} is not a positive number; paste numbers, such as "10,13, 16,30"')


def flattened(values: "float | Nested") -> list[float]:
    return [each for value in values for each in flattened(value)] if isinstance(values, list) else [values]


def value_of(key: str, text: str) -> Nested | None:
    """What follows `key=` or `key:`, up to the next word: the items of a list, or one number. None without the key."""
    if not (found := re.search(rf"\b{key}['\"]?\s*[=:]", text := without_comments(text))):
        return None
    value = _balanced(re.split(r"['\"]|\[?\b[A-Za-z_]{2,}|[{}!]", text[found.end() :], maxsplit=1)[0])
    if re.match(r"\s*-\s", value):  # YAML's rows
        value = "".join(f"[{row}]" for row in re.split(r"(?<!\S)-\s", value)[1:])
    repeat = re.search(r"(?<=[\])])\s*\*\s*(\d\d?)[\s,]*\Z", value)  # as in Python's ((0.5, 1, 2),) * 5
    items = nested(value[: repeat.start()] if repeat else value)
    items = items[0] if len(items) == 1 and isinstance(items[0], list) else items
    return items * int(repeat[1]) if repeat else items


def _balanced(text: str) -> str:
    """Up to the bracket that closes the call or list in which the text stands."""
    depth = 0
    for position, letter in enumerate(text):
        depth += (letter in "[(") - (letter in "])")
        if depth < 0:
            return text[:position]
    return text


def numbers_of(key: str, text: str) -> list[float]:
    if not (values := flattened(value_of(key, text) or [])):
        raise InputError(f"found no numbers for `{key}`; paste the whole setting, with its values written out")
    return values


def first_number(key: str, text: str, default: float) -> float:
    return default if value_of(key, text) is None else numbers_of(key, text)[0]


def rows_of(key: str, text: str, levels: int, one_serves_all: bool = True) -> LevelRows | None:
    """A list for each level, or None without the key. A bare list of numbers serves every level."""
    if (items := value_of(key, text)) is None:
        return None
    numbers_of(key, text)
    if not isinstance(items[0], list):
        return [tuple(flattened(items))] * levels
    rows = [tuple(flattened(row)) for row in items] * (levels if one_serves_all and len(items) == 1 else 1)
    if len(rows) != levels:
        raise wrong_level_count(len(rows), levels)
    return rows


def wrong_level_count(pasted: int, levels: int) -> InputError:
    return InputError(
        f"these are for {pasted} level{'s' * (pasted != 1)}, but the config has {levels}; give -c the trainer's own "
        "file, or a preset with that many"
    )


def require_strides(config: Config, strides: Sequence[float]) -> None:
    if len(strides) != len(config.levels):
        raise wrong_level_count(len(strides), len(config.levels))
    if sorted(strides) != config.strides:
        raise InputError(
            f"these are for the strides {numbers(strides)}, but the config has {config.strides}; change -c"
        )


def with_sizes_and_ratios(config: Config, trainer: str, sizes: LevelRows | None, ratios: LevelRows | None) -> Config:
    """Where one of the two is not given, the levels keep their own."""
    layout = layout_for(config, RetinaNet, trainer, "retinanet or faster-rcnn")
    if sizes and len(sizes) != len(config.levels):
        raise wrong_level_count(len(sizes), len(config.levels))
    return layout.with_levels(
        [
            replace(
                level, sizes=sizes[index] if sizes else level.sizes, ratios=ratios[index] if ratios else level.ratios
            )
            for index, level in enumerate(config.levels)
        ]
    )
