"""The one model that every format is read into: columns of images and of their boxes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from anchorprep.arrays import (
    Corners,
    Counts,
    Floats,
    Indices,
    Integers,
    Mask,
    Shapes,
    Texts,
    joined,
    offsets_of,
    owners,
    positions,
)

Exif = Literal["apply", "ignore"]

NOT_SELECTED = "class_not_selected"


_BOX_COLUMNS = ("box_id", "box_class", "box_ignored", "corners")


class ReadOptions(Struct, frozen=True):
    classes: tuple[str, ...] | None = None  # fixes the class indices
    allow_new_classes: bool = False  # others follow those, instead of being refused
    subset: tuple[str, ...] | None = None  # keep these classes alone
    images: str | None = None  # a folder
    image_size: tuple[int, int] | None = None  # for every image whose size the annotations lack
    split: str | None = None
    voc_origin: int | None = None
    difficult: bool = False  # train on VOC's difficult boxes
    crowd: bool = False  # train on COCO's crowd boxes
    exif: Exif | None = None  # "ignore" if the boxes were drawn on the pixels as they are stored
    force: bool = False
    has_other_sources: bool = False


class PhotoFault(NamedTuple):
    """Why an image has no usable photo."""

    reason: str  # under which its boxes are skipped
    cause: str  # in words that are the same for all the photos with this fault
    file: str  # with any detail that is its own
    is_ambiguous: bool = False  # several files could be the photo


class Source(Struct, frozen=True):
    path: str
    format: str  # coco, voc or yolo
    voc_origin: int | None
    category_ids: dict[str, int | str]  # class name → the source's own id
    files: list[str]  # every file that the source consists of
    declares_classes: bool  # it lists them, whether or not each has boxes
    find_photos: Callable[[], list[str | PhotoFault]] = list  # for each image that is kept
    has_photos: Callable[[], bool] = bool  # a quick look, which does not settle the rule


class Skipped(Struct, frozen=True):
    """One row for each box that was left out."""

    reason: Texts
    source: Indices
    file: Texts
    record: Integers  # from 1: the annotation, object or line within the file
    image_id: Texts

    def __len__(self) -> int:
        return len(self.reason)

    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.reason.tolist()).items()))

    def faults(self) -> Iterator[str]:
        """A line for each box that the user did not ask to leave out."""
        for row in np.flatnonzero(self.reason != NOT_SELECTED):
            yield f"{self.file[row]}, record {self.record[row]}: {self.reason[row]}"


class Reading(Struct, frozen=True, kw_only=True):
    """What was read: the start of every command's result. docs/ci.md describes each field."""

    images: int
    boxes: int
    skipped: dict[str, int]
    repaired: dict[str, int]
    ignored: int
    classes: list[str]
    voc_origin: int | None


class Rows(Struct, frozen=True):
    """Images in source order, and the boxes kept, by image and then in annotation order."""

    image_id: Texts  # (I,)
    file_name: Texts
    source: Indices  # position among the sources
    width: Integers
    height: Integers
    box_count: Counts

    box_id: Integers  # (N,)
    box_class: Indices
    box_ignored: Mask  # crowd or difficult
    corners: Corners  # (4, N) float64 in source pixels, within the image

    @property
    def box_xyxy(self) -> Floats:
        """(N, 4) corners in source pixels."""
        return self.corners.T

    def shapes(self, size: int | str | Sequence[int], resize: str) -> Shapes:
        """(2, M) float32 widths and heights in the network's input, of the boxes that are not ignored."""
        from anchorprep.detector.placement import shapes_at  # for users; the package itself places rows first

        return shapes_at(self, size, resize)

    def select(self, images: slice | Indices, boxes: slice | Indices) -> "Rows":
        return Rows(
            *(getattr(self, name)[images] for name in _IMAGE_COLUMNS),
            *(getattr(self, name)[..., boxes] for name in _BOX_COLUMNS),
        )

    def runs(self, starts: Sequence[int]) -> Iterator[tuple[slice, slice]]:
        """The images from each start up to the next, and their boxes."""
        offsets = offsets_of(self.box_count)
        for start, stop in zip(starts, [*starts[1:], len(self.box_count)]):
            yield slice(start, stop), slice(offsets[start], offsets[stop])


_IMAGE_COLUMNS = tuple(name for name in Rows.__struct_fields__ if name not in _BOX_COLUMNS)


class Annotations(Rows, frozen=True):
    """Validated boxes from one or more sources, with an account of what was skipped or repaired."""

    classes: tuple[str, ...]
    sources: tuple[Source, ...]
    skipped: Skipped
    repaired: dict[str, int]  # reason → boxes
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    options: ReadOptions  # with which they were read

    def __repr__(self) -> str:
        return f"Annotations({len(self.image_id)} images, {len(self.box_id)} boxes, {len(self.skipped)} skipped)"

    @property
    def voc_origin(self) -> int | None:
        """The origin of the VOC sources, if they agree on one."""
        origins = {source.voc_origin for source in self.sources} - {None}
        return origins.pop() if len(origins) == 1 else None

    def files(self) -> Iterator[str]:
        return (file for source in self.sources for file in source.files)

    def photo_paths(self) -> list[str | PhotoFault]:
        """Each image's photo, or why it has none."""
        return [path for source in self.sources for path in source.find_photos()]

    def without_boxes(self, is_gone: Mask, reasons: Texts) -> "Annotations":
        """Less these boxes, which count as skipped, each for its reason."""
        image, record = owners(self.box_count)[is_gone], positions(self.box_count)[is_gone] + 1
        gone = Skipped(reasons, self.source[image], self.file_name[image], record, self.image_id[image])
        box_count = self.box_count - np.bincount(image, minlength=len(self.box_count))
        kept = replace(self.select(slice(None), np.flatnonzero(~is_gone)), box_count=box_count)
        return replace(self, **asdict(kept), skipped=Skipped(**joined([self.skipped, gone], Skipped.__struct_fields__)))

    def without_images(self, reasons: Mapping[int, str]) -> "Annotations":
        """Less the images in these rows, whose boxes count as skipped for the reason given."""
        image, is_gone = owners(self.box_count), np.isin(np.arange(len(self.box_count)), list(reasons))
        emptied = self.without_boxes(is_gone[image], np.array([reasons[row] for row in image[is_gone[image]]], object))
        return replace(emptied, **asdict(emptied.select(np.flatnonzero(~is_gone), slice(None))))

    def reading(self) -> Reading:
        return Reading(
            images=len(self.image_id),
            boxes=len(self.box_id) + len(self.skipped),
            skipped=self.skipped.counts(),
            repaired=self.repaired,
            ignored=int(np.count_nonzero(self.box_ignored)),
            classes=list(self.classes),
            voc_origin=self.voc_origin,
        )

    def summary(self) -> dict[str, Any]:
        """`reading`, as a plain dict."""
        return asdict(self.reading())

    def source_hashes(self) -> list[str]:
        """SHA-256 of what was read from each source, so saving one again in another layout changes nothing."""
        from hashlib import sha256

        from msgspec.json import encode

        hashes = []
        first_images = self.source.searchsorted(range(len(self.sources))).tolist()
        for index, run in enumerate(self.runs(first_images)):
            rows, skipped = self.select(*run), int(np.count_nonzero(self.skipped.source == index))
            category_ids = self.sources[index].category_ids
            digest = sha256(encode([rows.image_id.tolist(), rows.file_name.tolist(), category_ids, skipped]))
            numbers = (rows.width, rows.height, rows.box_count, rows.box_id, rows.box_class, rows.box_ignored)
            for column in (*numbers, *rows.corners):
                digest.update(np.ascontiguousarray(column).data)
            hashes.append(digest.hexdigest())
        return hashes

    @staticmethod
    def join(parts: list["Annotations"]) -> "Annotations":
        """Parts whose class lists each extend the one before."""
        if len(parts) == 1:
            return parts[0]
        return replace(
            parts[-1],
            **joined(parts, Rows.__struct_fields__),
            sources=tuple(source for part in parts for source in part.sources),
            skipped=Skipped(**joined([part.skipped for part in parts], Skipped.__struct_fields__)),
            repaired=dict(sorted(sum((Counter(part.repaired) for part in parts), Counter[str]()).items())),
            notes=tuple(note for part in parts for note in part.notes),
            warnings=tuple(warning for part in parts for warning in part.warnings),
        )
