"""Anything that `-c` takes → a valid config: a preset, a YAML file or an encoded folder."""

import os
from typing import Any

import msgspec
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.annotations import Annotations
from anchorprep.arguments import require_choice
from anchorprep.config.model import Config
from anchorprep.config.yaml_form import parse_config, preset_names, preset_path
from anchorprep.errors import InputError
from anchorprep.placement import RESIZE_MODES, SizeLike, parse_size, size_text
from anchorprep.runtime import storage, yaml_text
from anchorprep.targets.layouts.table import layout_of
from anchorprep.targets.rules import validate

ConfigLike = str | os.PathLike[str] | Config


def load_config(
    config: ConfigLike, *, size: SizeLike | None = None, resize: str | None = None, keep_anchors: bool = False
) -> Config:
    """Load a preset, a YAML file or an encoded folder's config, optionally at another size or resize mode.

    Fitted anchors suit one size and mode alone, so changing either needs keep_anchors=True.
    """
    if not isinstance(config, Config | str | os.PathLike):
        raise InputError(f"a config is a preset's name, a path or a Config, not {config!r}")
    name = "config" if isinstance(config, Config) else os.fspath(config)
    loaded = validate(config if isinstance(config, Config) else parse_config(_document(name), name), name)
    if resize is not None:
        require_choice(resize, "resize", RESIZE_MODES)
    changed = replace(loaded, size=loaded.size if size is None else parse_size(size), resize=resize or loaded.resize)
    if changed == loaded:
        return loaded
    shown = size_text(loaded.size)
    if layout_of(loaded).has_one_size and changed.size != loaded.size:
        raise InputError(f"{name}: this detector's grids exist at `size` {shown} alone; leave out --size")
    if loaded.fitted and not keep_anchors:
        raise InputError(
            f"{name}: the anchors were fitted at size {shown} with resize {loaded.resize}, and would no longer fit; "
            "refit with `anchorprep kmeans`, or pass --keep-anchors"
        )
    return validate(changed, name)


def with_sources(config: Config, annotations: Annotations) -> Config:
    """The config with the classes and the VOC origin that these annotations were read with."""
    has_voc = any(source.voc_origin is not None for source in annotations.sources)
    origin = annotations.voc_origin if has_voc else config.voc_origin
    return replace(config, classes=annotations.classes, voc_origin=origin)


def _document(name: str) -> Any:
    presets = preset_names()
    if name in presets:
        return yaml_text.load(preset_path(name))
    if storage.is_file(name):
        return yaml_text.load(name)
    manifest = storage.join(name, "manifest.json")
    if not storage.is_file(manifest):
        raise InputError(f"{name}: not a YAML file, an encoded folder or a preset ({', '.join(presets)})")
    try:
        return msgspec.json.decode(storage.read_bytes(manifest, limits.LIST_FILE_BYTES))["config"]
    except (msgspec.DecodeError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{manifest}: holds no anchorprep config; run `anchorprep encode` again") from None
