"""The strides of a YOLOv5 or YOLOv7 model, from the [from, number, module, arguments] rows of its YAML file.

Forks add blocks of their own, whose strides the file does not state. But the inputs of a Concat have one stride. In
log2, that is a linear equation in the unknown strides, and those equations often settle the heads'.
"""

import re
from math import log2
from typing import Any, NamedTuple

import numpy as np

from anchorprep.arrays import Floats
from anchorprep.errors import InputError

_HEAD = re.compile(r"I?(Aux)?Detect|I?Segment|IBin|IKeypoint")
_JOIN = re.compile(r"(?i)\w*(concat|shortcut|add|bifpn)\w*|Chuncat")
_FEWEST_CHANNELS = 8  # a block's smaller arguments may be strides
_MOST_LAYERS = 1000
_UNSTRIDED = re.compile(
    r"C3\w*|C2f|SPP\w*|GhostSPP\w*|\w*CSP\w*|Bottleneck|Foldcut|TransformerBlock|"
    r"nn\.(BatchNorm2d|ZeroPad2d|Identity)"
)


class _Stride(NamedTuple):
    """A module's stride is `fixed` times one of its arguments, or over it for a module that enlarges."""

    argument: int | None = None
    default: int = 1
    fixed: int = 1
    enlarges: bool = False


_STRIDED = {
    **dict.fromkeys(
        ("Conv", "DWConv", "GhostConv", "RepConv", "RepConv_OREPA", "GhostBottleneck", "MixConv2d", "CrossConv"),
        _Stride(2),
    ),
    "nn.Conv2d": _Stride(2),
    "Focus": _Stride(2, fixed=2),
    "ReOrg": _Stride(fixed=2),
    "Stem": _Stride(fixed=4),
    "GhostStem": _Stride(fixed=4),
    "MP": _Stride(0, default=2),
    "SP": _Stride(1),
    "DownC": _Stride(1, default=2),
    "Contract": _Stride(0, default=2),
    "Expand": _Stride(0, default=2, enlarges=True),
    "nn.Upsample": _Stride(1, enlarges=True),
    "nn.ConvTranspose2d": _Stride(2, enlarges=True),
    "DWConvTranspose2d": _Stride(2, enlarges=True),
}


class HeadStrides(NamedTuple):
    likely: list[float]  # in the head's order
    hidden_by: str | None  # the block that leaves them in doubt, if one does


def head_strides(layers: list[Any]) -> HeadStrides:
    """Each log2 stride is a row of coefficients: first its known part, and then how often it passes each block."""
    if len(layers) > _MOST_LAYERS:
        raise InputError(f"has over {_MOST_LAYERS:,} layers; is this the right file?")
    terms = np.eye(len(layers) + 1)
    strides: list[Floats] = []
    joins = [0 * terms[0]]  # rows that must come to 0
    blocks: dict[tuple[str, ...], int] = {}  # an unknown module with its settings → its term
    guess = terms[0].copy()
    try:
        for sources, repeats, module, arguments in layers:
            if _HEAD.fullmatch(module) or (len(strides) == len(layers) - 1 and "anchors" in arguments):
                heads = [strides[source] for source in _head_sources(sources, module, layers)]
                return _solved(np.array(heads), np.array(joins), guess, [key[0] for key in blocks])
            first, *others = (strides[source] if strides else 0 * terms[0] for source in _numbers(sources))
            if _JOIN.fullmatch(module):
                joins += [other - first for other in others]
            factor = _factor(module, arguments)
            if factor is not None and (factor == 1 or int(repeats) == 1):  # repeats depend on `depth_multiple`
                strides.append(first + log2(factor) * terms[0])
                continue
            settings = (str(each) for each in arguments if (_whole(each) or 0) < _FEWEST_CHANNELS)
            term = blocks.setdefault((module, str(sources) if others else "", *settings), len(blocks) + 1)
            guess[term] = "2" in arguments
            strides.append(first + terms[term])
    except (ValueError, TypeError, IndexError, ZeroDivisionError):
        raise InputError(
            f"layer {len(strides)} is not [from, number, module, arguments], as in YOLOv5's files"
        ) from None
    raise InputError("has no Detect layer, so it is no anchor-based detector")


def _numbers(sources: Any) -> list[int]:
    return list(map(int, sources if isinstance(sources, list) else [sources]))


def _head_sources(sources: Any, module: str, layers: list[Any]) -> list[int]:
    if not sources:  # in YOLOv5's first files, Detect reads the output convolutions, last first
        outputs = [row for row, layer in enumerate(layers) if "nc" in str(layer[3]) and layer[2] == "nn.Conv2d"]
        return outputs[::-1]
    return _numbers(sources[: len(sources) // 2] if "Aux" in module else sources)  # the rest feed auxiliary heads


def _solved(heads: Floats, joins: Floats, guess: Floats, modules: list[str]) -> HeadStrides:
    """What the joins leave open stays as it was guessed."""
    inverse = np.linalg.pinv(joins[:, 1:])
    terms = guess - np.append(0, inverse @ (joins @ guess))
    is_open = ~np.isclose(heads[:, 1:] @ inverse @ joins[:, 1:], heads[:, 1:]).all(axis=0)
    if not np.allclose(joins @ terms, 0):  # the file contradicts itself
        is_open = heads[:, 1:].any(axis=0)
    likely = 2 ** (heads @ terms).clip(-20, 20)
    return HeadStrides(likely.round(6).tolist(), modules[is_open.argmax()] if is_open.any() else None)


def _factor(module: str, arguments: list[Any]) -> float | None:
    if _UNSTRIDED.fullmatch(module) or _JOIN.fullmatch(module):
        return 1
    if module in ("nn.MaxPool2d", "nn.AvgPool2d"):  # the stride, or else the kernel's size
        return _whole(arguments[:2][-1])
    if (rule := _STRIDED.get(module)) is None:
        return None
    is_given = rule.argument is not None and rule.argument < len(arguments)
    stride = _whole(arguments[rule.argument or 0]) if is_given else rule.default
    if stride is None:
        return None
    return 1 / stride if rule.enlarges else rule.fixed * stride


def _whole(argument: Any) -> int | None:
    """None for an expression, which only running the file would settle."""
    return int(argument) if isinstance(argument, str) and argument.isdecimal() else None
