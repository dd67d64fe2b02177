"""The strides of a YOLOv5 or YOLOv7 model, from the [from, number, module, arguments] rows of its YAML file."""

import re
from typing import Any, NamedTuple

from anchorprep.errors import InputError

_HEAD = re.compile(r"I?(Aux)?Detect|I?Segment|IBin|IKeypoint")
_UNSTRIDED = re.compile(
    r"C3\w*|C2f|SPP\w*|GhostSPP\w*|\w*CSP\w*|Bottleneck|Concat|Shortcut|Chuncat|Foldcut|TransformerBlock|"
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


def head_strides(layers: list[Any]) -> tuple[list[float | None], str]:
    """The strides of the layers that the head reads, or None if hidden; and the first module that hides any."""
    strides: list[float | None] = []
    unknown = ""
    try:
        for sources, repeats, module, arguments in layers:
            inputs = [
                strides[int(source)] if strides else 1
                for source in (sources if isinstance(sources, list) else [sources])
            ]
            if _HEAD.fullmatch(module):
                return inputs[
                    : len(inputs) // 2
                ] if "Aux" in module else inputs, unknown  # the rest feed auxiliary heads
            factor = _factor(module, arguments)
            if factor is None or (factor != 1 and int(repeats) > 1):  # repeats depend on `depth_multiple`
                unknown, factor = unknown or f" past the module {module!r}", None
            strides.append(None if factor is None or inputs[0] is None else inputs[0] * factor)
    except (ValueError, TypeError, IndexError, ZeroDivisionError):
        raise InputError(
            f"layer {len(strides)} is not [from, number, module, arguments], as in YOLOv5's files"
        ) from None
    raise InputError("has no Detect layer, so it is no anchor-based detector")


def _factor(module: str, arguments: list[Any]) -> float | None:
    if _UNSTRIDED.fullmatch(module):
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
