"""The one model that every format is read into: columns of images and of their boxes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from anchorprep.arrays import Array, joined, offsets_of
from anchorprep.resize import Resize, placement

Summary = dict[str, Any]  # what --json prints

NOT_SELECTED = "class_not_selected"
_IMAGES_AT_ONCE = 4096  # keeps temporaries small


class Source(Struct, frozen=True):
    path: str
    format: str  # coco, voc or yolo
    voc_origin: int | None
    category_ids: dict[str, int | str]  # class name → the source's own id
    files: list[str]  # every file that the source consists of


class Skipped(Struct, frozen=True):
    """One row for each box that was left out."""

    reason: Array
    source: Array
    file: Array
    record: Array  # from 1: the annotation, object or line within the file
    image_id: Array

    def __len__(self) -> int:
        return len(self.reason)

    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.reason.tolist()).items()))

    def faults(self) -> Iterator[str]:
        """A line for each box that the user did not ask to leave out."""
        for row in np.flatnonzero(self.reason != NOT_SELECTED):
            yield f"{self.file[row]}, record {self.record[row]}: {self.reason[row]}"


class Rows(Struct, frozen=True):
    """Images in source order, and the boxes kept, by image and then in annotation order."""

    image_id: Array  # (I,) str
    file_name: Array  # (I,) str
    source: Array  # (I,) position among the sources
    width: Array
    height: Array
    box_count: Array  # (I,)
    box_id: Array  # (N,)
    box_class: Array
    box_ignored: Array  # crowd or difficult
    corners: Array  # (4, N) float64 in source pixels, within the image

    @property
    def box_xyxy(self) -> Array:
        """(N, 4) corners in source pixels."""
        return self.corners.T

    def placement(self, size: tuple[int, int], resize: Resize) -> tuple[Array, Array]:
        return placement(np.stack([self.width, self.height]), size, resize)

    def input_corners(self, size: tuple[int, int], resize: Resize) -> Array:
        """(4, N) corners in the network's input."""
        scale, pad = (values.repeat(self.box_count, axis=1) for values in self.placement(size, resize))
        corners: Array = (self.corners.reshape(2, 2, -1) * scale + pad).reshape(4, -1)
        return corners

    def shapes(self, size: tuple[int, int], resize: Resize) -> Array:
        """(2, M) float32 widths and heights in the network's input, of the boxes that are not ignored."""
        parts = []
        for rows in self.split(range(0, len(self.box_count), _IMAGES_AT_ONCE)):
            sides = rows.corners[2:] - rows.corners[:2]
            sides *= rows.placement(size, resize)[0].repeat(rows.box_count, axis=1)
            parts.append(sides.astype(np.float32).compress(~rows.box_ignored, axis=1))
        return np.concatenate(parts, axis=1)

    def split(self, starts: range | list[int]) -> Iterator["Rows"]:
        """Consecutive runs of images, one from each start."""
        offsets = offsets_of(self.box_count)
        for start, stop in zip(starts, [*starts[1:], len(self.box_count)]):
            boxes = slice(offsets[start], offsets[stop])
            yield Rows(
                *(getattr(self, name)[start:stop] for name in _IMAGE_COLUMNS),
                *(getattr(self, name)[..., boxes] for name in _BOX_COLUMNS),
            )


_IMAGE_COLUMNS, _BOX_COLUMNS = Rows.__struct_fields__[:6], Rows.__struct_fields__[6:]


class Annotations(Rows, frozen=True):
    """Validated boxes from one or more sources, with an account of what was skipped or repaired."""

    classes: tuple[str, ...]
    sources: tuple[Source, ...]
    skipped: Skipped
    repaired: dict[str, int]  # reason → boxes
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Annotations({len(self.image_id)} images, {len(self.box_id)} boxes, {len(self.skipped)} skipped)"

    @property
    def voc_origin(self) -> int | None:
        """The origin of the VOC sources, if they agree on one."""
        origins = {source.voc_origin for source in self.sources} - {None}
        return origins.pop() if len(origins) == 1 else None

    def summary(self) -> Summary:
        return {
            "images": len(self.image_id),
            "boxes": len(self.box_id) + len(self.skipped),
            "skipped": self.skipped.counts(),
            "repaired": self.repaired,
            "ignored": int(np.count_nonzero(self.box_ignored)),
            "classes": list(self.classes),
            "voc_origin": self.voc_origin,
        }

    def source_hashes(self) -> list[str]:
        """SHA-256 of what was read from each source, so saving one again in another layout changes nothing."""
        from hashlib import sha256

        from msgspec.json import encode

        hashes = []
        for index, rows in enumerate(self.split(self.source.searchsorted(range(len(self.sources))).tolist())):
            skipped = int(np.count_nonzero(self.skipped.source == index))
            category_ids = self.sources[index].category_ids
            text = [rows.image_id.tolist(), rows.file_name.tolist(), category_ids, skipped]
            digest = sha256(encode(text))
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
            warnings=tuple(warning for part in parts for warning in part.warnings),
        )
