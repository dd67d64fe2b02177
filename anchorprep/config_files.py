"""Anything that `-c` takes → a valid config: a preset, a YAML file, a trainer's model file or an encoded folder."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from anchorprep import limits
from anchorprep.annotations import Annotations
from anchorprep.arguments import require_choice, whole_number
from anchorprep.detector.config import Config, Drop
from anchorprep.detector.layouts import has_placeholders, layout_of
from anchorprep.detector.placement import RESIZE_MODES, SizeLike, parse_size, size_text
from anchorprep.detector.rules import validate
from anchorprep.detector.yaml_form import load_preset, parse_config, preset_names
from anchorprep.errors import InputError, not_utf8
from anchorprep.runtime import storage, yaml_text
from anchorprep.shards.manifest import MANIFEST, ManifestHead, read_stored
from anchorprep.trainers.base import ModelFile, Needs, Paste

ConfigLike = str | os.PathLike[str] | Config


_DARKNET_START = re.compile(rb"(?:^|(?<=\r))[^\w\r\n]*\[net(work)?\]", re.MULTILINE)


_DARKNET_SECTION = re.compile(rb"(?i)\[\s*(net|network|convolutional|yolo|region)\s*\]")
_INI_START = re.compile(
    rb"(\xef\xbb\xbf)?(\s*+[#;][^\n]*+)*+\s*+\[[A-Za-z_][^\n\],]*\]"
)  # a [section], after any comments


class Detector(NamedTuple):
    config: Config
    files: tuple[str, ...] = ()  # that it was read from, unless it is a preset
    model: ModelFile | None = None  # if that file is a trainer's own
    has_anchors: bool = True  # if not, those of the config only hold places for a fit to fill
    is_resized: bool = False  # the user asked for a size or a resize mode

    @property
    def trainer(self) -> str | None:
        return self.model.trainer if self.model else None

    def warnings(self, annotations: Annotations, mending: Needs | None = None) -> Iterator[str]:
        """Why a model file would not train on this data, but for what the command is `mending`."""
        if not (model := self.model):
            return
        for warning in model.data_warnings(mending) if mending else model.warnings:
            yield f"{model.path}: {warning}"
        if model.class_count not in (None, len(annotations.classes)) and not (mending and mending.classes):
            yield f"{model.path}: has {model.class_count} classes, but the data has {len(annotations.classes)}"

    def has_config_at(self, path: str) -> bool:
        """Whether that file is this config, but for what `kmeans` writes."""
        own, other = self.config, parse_config(yaml_text.load(path), path)
        rules = [(each.priors, each.matcher, each.coder) for each in (own, other)]
        grids = [[(level.stride, level.scale_xy) for level in each.levels] for each in (own, other)]
        return (
            rules[0] == rules[1]
            and grids[0] == grids[1]
            and other.drop in (own.drop, Drop())
            and (self.is_resized or other.resizing == own.resizing)
        )


def load_config(
    config: ConfigLike,
    *,
    size: SizeLike | None = None,
    resize: str | None = None,
    keep_anchors: bool = False,
    strides: Sequence[int] | None = None,
    darknet: str | None = None,
) -> Config:
    """Load a preset, a YAML file, a trainer's model file or an encoded folder's config.

    Fitted anchors suit one size and resize mode alone, so changing either needs keep_anchors=True. `strides` are
    those of a model file's heads, in its order, where its layers do not settle them. `darknet` is the fork that
    a .cfg is for: "alexeyab", by default, or "pjreddie".
    """
    return load_detector(config, size, resize, strides, darknet=darknet, keep_anchors=keep_anchors).config


def load_detector(
    source: ConfigLike,
    size: SizeLike | None = None,
    resize: str | None = None,
    strides: Sequence[int] | None = None,
    paste: Paste | None = None,
    *,
    darknet: str | None = None,
    keep_anchors: bool = False,
    is_for_fitting: bool = False,
) -> Detector:
    """A fit may start from anchors that suit another size, or from none."""
    if not isinstance(source, Config | str | os.PathLike):
        raise InputError(f"a config is a preset's name, a path or a Config, not {source!r}")
    name = "config" if isinstance(source, Config) else os.fspath(source)
    given_strides = None if strides is None else tuple(whole_number(stride, "a stride", 1) for stride in strides)
    detector = Detector(source) if isinstance(source, Config) else _read(name, given_strides, darknet == "pjreddie")
    if strides is not None and detector.model is None:
        raise InputError(f"{name}: states its own strides; --strides is for a trainer's model file")
    if darknet is not None:
        require_choice(darknet, "darknet", ("alexeyab", "pjreddie"))
        if detector.model is None or ".cfg" not in detector.model.suffixes:
            raise InputError(f"{name}: states its own rules; --darknet is for a darknet .cfg file")
    if not (detector.has_anchors or paste or is_for_fitting):
        raise InputError(
            f"{name}: `anchors` is only a count; give them with --anchors, or fit them with `anchorprep kmeans`"
        )

    # A model file's size may not suit its own strides, and yet the size that replaces it does.
    loaded = detector.config if detector.model else validate(detector.config, name)
    config = validate(_resized(loaded, size, resize), name)
    if layout_of(config).has_one_size and config.resizing.size != loaded.resizing.size:
        raise InputError(
            f"{name}: this detector's grids exist at `size` {size_text(loaded.resizing.size)} alone; leave out --size"
        )
    if paste is not None:
        from anchorprep.trainers.registry import with_pasted_anchors

        config = validate(_resized(with_pasted_anchors(config, paste), size, resize), "--anchors")
    if config.fitted and config.resizing != loaded.resizing and not (keep_anchors or is_for_fitting):
        raise InputError(
            f"{name}: the anchors were fitted at size {loaded.resizing}, and would no longer fit; refit with "
            "`anchorprep kmeans`, or pass --keep-anchors"
        )
    is_resized = size is not None or resize is not None or config.resizing != loaded.resizing
    return detector._replace(
        config=config, has_anchors=detector.has_anchors or paste is not None, is_resized=is_resized
    )


def _resized(config: Config, size: SizeLike | None, resize: str | None) -> Config:
    if resize is not None:
        require_choice(resize, "resize", RESIZE_MODES)
        if config.resize == "shortest" != resize:  # that size was two limits, and is no input
            config = replace(config, size=parse_size(min(config.resizing.usual_input)))
        config = replace(config, resize=resize)
    return config if size is None else replace(config, size=parse_size(size))


def with_sources(config: Config, annotations: Annotations) -> Config:
    """The config with the classes and the options that these annotations were read with."""
    has_voc = any(source.voc_origin is not None for source in annotations.sources)
    origin = annotations.voc_origin if has_voc else config.voc_origin
    subset = annotations.options.subset or config.subset
    exif = annotations.options.exif or config.exif
    return replace(config, classes=annotations.classes, subset=subset, voc_origin=origin, exif=exif)


def _read(name: str, strides: tuple[int, ...] | None, is_original_darknet: bool) -> Detector:
    presets = preset_names()
    if name in presets:
        return Detector(load_preset(name))
    if storage.is_file(name):
        return _read_file(name, strides, is_original_darknet)
    manifest = storage.join(name, MANIFEST)
    if not storage.is_file(manifest):
        raise InputError(f"{name}: not a file, an encoded folder or a preset ({', '.join(presets)})")
    return Detector(read_stored(name, ManifestHead).config, (manifest,))


def _read_file(path: str, strides: tuple[int, ...] | None, is_original_darknet: bool) -> Detector:
    if path.lower().endswith((".py", ".pt", ".pth", ".weights", ".onnx")):
        raise InputError(
            f"{path}: code is never run, nor weights read; give -c a preset, and paste the anchors into --anchors"
        )
    data = storage.read_bytes(path, limits.YAML_FILE_BYTES)
    model: ModelFile
    if b"\0" in data:
        raise not_utf8(path)
    if _INI_START.match(data) and not _DARKNET_SECTION.search(data):
        _refuse_another_trainers(path, {}, data.decode(errors="replace"))
        raise InputError(
            f"{path}: this looks like another trainer's INI file; give -c the preset of its detector, and paste its "
            "anchors into --anchors"
        )
    if (
        _DARKNET_START.search(data)
        or _INI_START.match(data)
        or (path.lower().endswith(".cfg") and b"levels:" not in data)
    ):
        from anchorprep.trainers.darknet import DarknetFile

        model = DarknetFile(path, data, strides, is_original_darknet)
    elif isinstance(document := yaml_text.load(path), dict) and {"backbone", "head"} <= document.keys():
        from anchorprep.trainers.yolov5 import Yolov5File

        model = Yolov5File(path, data, document, strides)
    else:
        _refuse_another_trainers(path, document, data.decode(errors="replace"))
        config = parse_config(document, path)
        return Detector(config, (path,), has_anchors=not has_placeholders(config))
    return Detector(model.config, (path,), model, model.has_anchors)


def _refuse_another_trainers(path: str, document: object, text: str) -> None:
    """Only darknet's and YOLOv5's files settle the whole detector. Others inherit much from files and code."""
    if isinstance(document, dict) and not document.keys() & {"size", "resize", "levels"}:
        from anchorprep.trainers.registry import trainer_of

        if trainer := trainer_of(text):
            raise InputError(
                f"{path}: this looks like a config of {trainer.name}; give -c the preset of its detector, and the "
                f'file\'s anchors as --anchors "$(cat {shlex.quote(path)})"'
            )
