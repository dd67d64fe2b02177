"""A config to and from YAML, and the presets' files."""

import os
import re
from typing import Any

import msgspec

from anchorprep import limits
from anchorprep.detector.config import (
    Adaptive,
    BestShape,
    CellCoder,
    Config,
    Drop,
    Level,
    OffsetCoder,
    Overlap,
    SideRatio,
)
from anchorprep.detector.layouts import PLACEHOLDER
from anchorprep.detector.placement import RESIZE_MODES
from anchorprep.errors import InputError
from anchorprep.names import canonical
from anchorprep.runtime import yaml_text

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# A wheel holds the presets inside the package; a checkout holds them beside it.
_PRESETS = os.path.join(_PACKAGE if os.path.isdir(f"{_PACKAGE}/configs") else os.path.dirname(_PACKAGE), "configs")
_SECTIONS: dict[str, tuple[type[msgspec.Struct], ...]] = {
    "": (Config,),
    "levels": (Level,),
    "matcher": (BestShape, SideRatio, Overlap, Adaptive),
    "coder": (CellCoder, OffsetCoder),
    "drop": (Drop,),
}
_FORMS = {
    "size": "write [width, height] in whole pixels, such as [416, 416]",
    "resize": f"choose from {', '.join(RESIZE_MODES)}",
    "exif": "choose from apply, ignore",
    "pixel_range": "write the values that become 0 and 255, such as [0, 4095]",
    "classes": "write a list of names, such as [cat, dog], and quote any that holds a colon",
    "anchors": "write pairs of positive numbers in input pixels, such as [[10, 13], [16, 30]]",
    "mask": "write positions among the config's `anchors`, from 0, such as [0, 1, 2]",
    "stride": "write a positive whole number of pixels",
    "best_slot": "choose from one_to_one, first_box, last_box, all_ties, own_ties",
    "matcher": "write a mapping whose `type` is best_shape, side_ratio, iou or atss (docs/config.md)",
    "coder": "write a mapping whose `type` is cell or offsets (docs/config.md)",
}


def preset_names() -> list[str]:
    return sorted(name.removesuffix(".yaml") for name in os.listdir(_PRESETS) if name.endswith(".yaml"))


def parse_config(document: Any, name: str) -> Config:
    """Checks keys and types. `rules.validate` checks that the values make a detector."""
    if not isinstance(document, dict):
        raise InputError(f"{name}: a config is a mapping with the keys `size`, `resize` and `levels`")
    document = {key: value for key, value in document.items() if value != ""}  # `classes:` with nothing after it
    if isinstance(document.get("size"), str):
        sides = document["size"].lower().split("x")
        document["size"] = sides * 2 if len(sides) == 1 else sides
    for key in ("classes", "subset"):
        if isinstance(document.get(key), list):
            document[key] = [canonical(entry) if isinstance(entry, str) else entry for entry in document[key]]
    levels = document.get("levels", ())
    if any(isinstance(level, dict) and isinstance(level.get("anchors"), str) for level in levels):
        document["levels"] = [_with_placeholders(level, name) if isinstance(level, dict) else level for level in levels]
    return _converted(document, name)


def _with_placeholders(level: dict[str, Any], name: str) -> dict[str, Any]:
    """`anchors: 3` leaves the shapes for a fit to find."""
    count = str(level.get("anchors"))
    if not (count.isdecimal() and len(count) < 9 and 1 <= int(count) <= limits.ANCHORS):
        raise InputError(
            f"{name}: `anchors` must be pairs such as [[10, 13], [16, 30]] on every level, or a count on every level"
        )
    return level | {"anchors": [PLACEHOLDER] * int(count)}


def load_preset(name: str) -> Config:
    return parse_config(yaml_text.load(os.path.join(_PRESETS, f"{name}.yaml")), name)


def checked_types(config: Config, name: str) -> Config:
    """A Config that was built in code has not had its values' types and ranges checked."""
    try:
        return _converted(msgspec.to_builtins(config, enc_hook=lambda array: array.tolist()), name)
    except AttributeError as error:
        raise InputError(f"{name}: holds a value that is no number, text or list ({error})") from None


def _converted(document: Any, name: str) -> Config:
    try:
        return msgspec.convert(document, Config, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {_explain(str(error))}") from None


def _explain(message: str) -> str:
    """msgspec's message, with the key first and the fix last."""
    cause, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    keys = re.findall(r"[a-z_]+", place)
    if unknown := re.search(r"unknown field `(.*)`", cause, re.DOTALL):
        known = [key for section in _SECTIONS[keys[0] if keys else ""] for key in section.__struct_fields__]
        return f"unknown key `{unknown[1]}`{f' in `{place}`' if place else ''}; the keys are {', '.join(known)}"
    if missing := re.search(r"missing required field `(.*)`", cause):
        place, cause, keys = f"{place}.{missing[1]}".lstrip("."), "the key is missing", [*keys, missing[1]]
    if keys[:1] == ["coder"] and "size" in keys:
        return f"`{place}`: {cause}; choose from log, sqrt"
    form = next((_FORMS[key] for key in reversed(keys) if key in _FORMS), "see docs/config.md")
    return f"`{place}`: {cause}; {form}"


def dump_config(config: Config) -> str:
    return yaml_text.dump(_without_defaults(config), one_line_items="levels")


def _without_defaults(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_without_defaults, value))
    if not isinstance(value, msgspec.Struct):
        return value
    tag = value.__struct_config__.tag
    settings = {field.name: (getattr(value, field.name), field.default) for field in msgspec.structs.fields(value)}
    stated = {name: _without_defaults(setting) for name, (setting, default) in settings.items() if setting != default}
    return {"type": tag} | stated if tag else stated
