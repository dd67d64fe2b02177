"""Give classes their indices: those of a config, if it lists any."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from anchorprep import limits
from anchorprep.annotations import NOT_SELECTED, Annotations, ReadOptions
from anchorprep.arrays import Indices
from anchorprep.detector.config import Config
from anchorprep.errors import InputError
from anchorprep.names import some_of
from anchorprep.runtime import yaml_text


def class_indices(
    names: Sequence[str], used: Indices, known: Sequence[str], options: ReadOptions, path: str
) -> tuple[tuple[str, ...], Indices]:
    """All class names so far, and the index among them of each of a source's own. `used` is each box's own class."""
    fixed = options.classes or options.subset
    if fixed:
        with_boxes, listed = np.flatnonzero(np.bincount(used)).tolist(), set(fixed)
        new = [names[own] for own in with_boxes if names[own] not in listed]
        if new and not options.allow_new_classes:
            raise InputError(f"{path}: {lacking(new, fixed)}")
    classes = tuple(dict.fromkeys([*fixed, *known, *new] if fixed else [*known, *names]))
    if len(classes) > limits.CLASSES:
        raise InputError(f"{path}: {len(classes):,} classes is over the limit of {limits.CLASSES:,}")
    index_of = {name: index for index, name in enumerate(classes)}
    return classes, np.array([index_of.get(name, -1) for name in names], np.int32)


def lacking(new: Sequence[str], classes: Sequence[str]) -> str:
    """The message for new classes, with the config's line that has them after its own."""
    line = yaml_text.dump({"classes": [*classes, *new]}).strip()
    return (
        f"has boxes of classes that the config's `classes` lacks ({some_of(list(map(repr, new)), 5)}); give the "
        f"config the line `{line}`, or choose a subset with --classes"
    )


def with_classes_of(config: Config, annotations: Annotations, allow_new_classes: bool) -> Annotations:
    """What reading the sources with the config's `classes` and `subset` would have given."""
    names, path = annotations.classes, ", ".join(source.path for source in annotations.sources)
    are_numbers = all(source.format == "yolo" and not source.declares_classes for source in annotations.sources)
    options = ReadOptions(classes=config.classes, subset=config.subset, allow_new_classes=allow_new_classes)
    if config.classes and are_numbers and all(map(str.isdecimal, names)) and numbers_index_classes(options):
        by_number = dict(enumerate(config.classes))
        names = tuple(by_number.get(int(name), name) for name in names)
    if config.subset:
        is_selected = np.isin(names, config.subset)[annotations.box_class]
        annotations = annotations.without_boxes(
            ~is_selected, np.full(np.count_nonzero(~is_selected), NOT_SELECTED, object)
        )
        if annotations.box_ignored.all():
            raise InputError(f"{path}: has no usable box of the config's `subset`")
    classes, index = class_indices(names, annotations.box_class, (), options, path)
    return replace(annotations, classes=classes, box_class=index.take(annotations.box_class))


def numbers_index_classes(options: ReadOptions) -> bool:
    """Whether the labels of a set without names index the config's classes, even if those are digits.

    They do, unless the config took those digits from such labels in the first place: as a subset of them, or after the
    names of other sources.
    """
    classes = list(options.classes or ())
    if options.subset == options.classes and all(map(str.isdecimal, classes)):
        return False
    return not (options.has_other_sources and "0" in classes[1:])
