"""Tell each source's format, read it, and join the results."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from msgspec.structs import replace

from anchorprep import limits
from anchorprep.annotations import Annotations, Exif, ReadOptions
from anchorprep.arguments import require_choice
from anchorprep.detector.placement import SizeLike, parse_size
from anchorprep.errors import InputError
from anchorprep.names import canonical, some_of
from anchorprep.photos.find import IMAGE_SUFFIXES, require_images_folder
from anchorprep.readers import foreign
from anchorprep.readers.clean import clean
from anchorprep.readers.parsed import Claim, Parsed
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

_WITH_SPLITS = (".yaml", ".yml", ".data")


def read(
    sources: Any,
    *,
    classes: Sequence[str] | None = None,
    subset: Sequence[str] | None = None,
    images: str | os.PathLike[str] | None = None,
    image_size: SizeLike | None = None,
    split: str | None = None,
    voc_origin: int | None = None,
    difficult: bool = False,
    crowd: bool = False,
    exif: Exif | None = None,
    force: bool = False,
    jobs: int | None = None,
) -> Annotations:
    """Read a COCO, VOC or YOLO source, a pycocotools `COCO`, or a list of these. docs/python.md has the options."""
    options = ReadOptions(
        classes=_names(classes),
        subset=_names(subset),
        images=None if images is None else os.fspath(images),
        image_size=None if image_size is None else parse_size(image_size),
        split=split,
        voc_origin=voc_origin,
        difficult=difficult,
        crowd=crowd,
        exif=exif,
        force=force,
    )
    with Workers(jobs, may_spawn=jobs is not None) as workers:
        return read_sources(sources if isinstance(sources, list | tuple) else [sources], options, workers)


def _names(names: Sequence[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"classes are chosen by their names, as text, not by {names!r}")
    return tuple(dict.fromkeys(canonical(str(name)) for name in listed))


def read_sources(sources: Sequence[Any], options: ReadOptions, workers: Workers) -> Annotations:
    _validate(sources, options)
    parts: list[Annotations] = []
    declared: set[str] = set()
    read_through: dict[str, str] = {}
    options = replace(options, has_other_sources=len(sources) > 1)
    for position, source in enumerate(sources):
        parsed = _parse(source, options, workers)
        if len(sources) > 1:
            _require_unread(parsed, read_through)
        declared.update(parsed.class_names)
        parts.append(clean(parsed, position, parts[-1].classes if parts else (), options, workers))
    annotations = Annotations.join(parts)

    names = ", ".join(source.path for source in annotations.sources)
    known = declared.union(options.classes or ())
    if unknown := [name for name in options.subset or () if name not in known]:
        raise InputError(f"{names}: has no class {unknown[0]!r}; the classes are {', '.join(sorted(declared)[:100])}")
    if annotations.box_ignored.all():
        reading = annotations.reading()
        found = f"{reading.boxes:,} read, {reading.ignored:,} crowd or difficult, skipped: {reading.skipped or 0}"
        way_out = "; --crowd and --difficult train on such boxes" if reading.ignored else ""
        raise InputError(f"{names}: no usable box is left ({found}){way_out}")
    return replace(annotations, warnings=(*annotations.warnings, *_case_twins(annotations.classes)))


def _validate(sources: Sequence[Any], options: ReadOptions) -> None:
    if not sources:
        raise InputError("there are no sources to read")
    require_images_folder(options.images)
    if options.image_size and not all(1 <= side <= limits.IMAGE_SIDE for side in options.image_size):
        raise InputError(f"--image-size: each side must be from 1 to {limits.IMAGE_SIDE:,}")
    require_choice(options.exif or "apply", "exif", ("apply", "ignore"))
    if options.voc_origin not in (None, 0, 1):
        raise InputError(f"the VOC origin must be 0 or 1, not {options.voc_origin!r}")
    if options.classes and (extra := [name for name in options.subset or () if name not in options.classes]):
        raise InputError(f"--classes: {extra[0]!r} is not among the config's `classes`; add it there")


def _parse(source: Any, options: ReadOptions, workers: Workers) -> Parsed:
    if isinstance(source, str | os.PathLike):
        return parse(os.fspath(source), options, workers)
    from anchorprep.readers.coco import parse_coco_object

    return parse_coco_object(getattr(source, "dataset", source), options)


def _require_unread(parsed: Parsed, read_through: dict[str, str]) -> None:
    """Note which source each annotation file is read through, and refuse one that an earlier source has."""
    source = parsed.source
    if parsed.label_file is None:
        files = [storage.real_path(path) for path in source.files]
    else:  # label files with the same content may be links to one file, so only their folders are resolved
        real_folder = cache(storage.real_path)
        files = [f"{real_folder(folder)}/{name}" for folder, name in map(os.path.split, parsed.label_file)]
    if twice := next((file for file in files if file in read_through), None):
        raise InputError(
            f"{twice}: is reached through both {read_through[twice]} and {source.path}, so its boxes would count "
            "twice; give each once"
        )
    read_through.update(dict.fromkeys(files, source.path))


def _case_twins(classes: Sequence[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(repr(name))
    return [
        f"the classes {' and '.join(names)} differ only in case; they are kept apart"
        for names in spellings.values()
        if len(names) > 1
    ]


class Reader(Protocol):
    """A format's module, which is loaded only when it is needed."""

    def claim(self, folder: str, files: list[str]) -> Claim:
        """What in this folder is in the format. `files` are all those below it."""

    def parse_folder(
        self, folder: str, files: list[str], claim: Claim, options: ReadOptions, workers: Workers
    ) -> Parsed: ...

    def parse_file(self, path: str, options: ReadOptions, workers: Workers) -> Parsed | None:
        """None if the file is another format's after all."""


class Format(NamedTuple):
    name: str
    in_folders: tuple[str, ...]  # suffixes, one of which a folder must hold for this format to be asked
    as_file: tuple[str, ...]  # the endings of its sources that are one file

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"{__package__}.{self.name}"))


# Where several could read a source equally well, the first has it. Every name ends in "".
FORMATS = (
    Format("voc", in_folders=(".xml",), as_file=(".txt", ".xml")),
    Format("yolo", in_folders=(".txt", *IMAGE_SUFFIXES), as_file=(".txt", *_WITH_SPLITS)),
    Format("coco", in_folders=(".json", ".gz"), as_file=("",)),
)


def has_splits(path: str) -> bool:
    return path.lower().endswith(_WITH_SPLITS)


def parse(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    if options.split and not has_splits(path):
        raise InputError(
            f"{path}: --split chooses within a data YAML or .data file; otherwise, pass the split's own path"
        )
    with storage.naming(path):
        return _parse_folder(path, options, workers) if storage.is_folder(path) else _parse_file(path, options, workers)


def _parse_file(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    readers = (each.reader for each in FORMATS if path.lower().endswith(each.as_file))
    try:
        return next(filter(None, (reader.parse_file(path, options, workers) for reader in readers)))
    except InputError:
        if not has_splits(path) and (kind := foreign.kind_of(path)):
            raise foreign.refusal(path, kind) from None
        raise


def _parse_folder(folder: str, options: ReadOptions, workers: Workers) -> Parsed:
    """In the format that covers the most images."""
    files = storage.walk(folder)
    suffixes = {"." + name.rpartition(".")[2].lower() for name in files}
    present = [each for each in FORMATS if not suffixes.isdisjoint(each.in_folders)]
    claims = [(each, claim) for each in present if (claim := each.reader.claim(folder, files)).files]
    if not claims:
        raise foreign.folder_refusal(folder, files)
    chosen, claim = max(claims, key=lambda pair: pair[1].images)
    parsed = chosen.reader.parse_folder(folder, files, claim, options, workers)
    if passed_over := [os.path.normpath(name) for each, other in claims if each != chosen for name in other.files]:
        note = (
            f"{folder}: read as {chosen.name.upper()}, which covers the most images; passed over {some_of(passed_over)}"
        )
        parsed.warnings = (*parsed.warnings, note)
    return parsed
