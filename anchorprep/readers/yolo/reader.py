"""YOLO text labels, which are fractions of images whose sizes come from their headers."""

import posixpath
from collections import Counter
from functools import partial

import numpy as np

from anchorprep.annotations import Source
from anchorprep.arrays import Mask, joined, owners, positions
from anchorprep.errors import InputError
from anchorprep.readers.images import image_sizes
from anchorprep.readers.parsed import Parsed, ReadOptions, Skip, distinct_names, path_text, texts
from anchorprep.readers.yolo.labels import Labels, parse_labels
from anchorprep.readers.yolo.layout import folder_layout, is_text, list_layout, yaml_layout
from anchorprep.runtime.workers import Workers

_FILES_PER_TASK = 1000


def parse(source: str, files: list[str] | None, options: ReadOptions, workers: Workers) -> Parsed:
    if files is not None:
        layout = folder_layout(source, files, options)
    else:
        layout = list_layout(source, options) if is_text(source) else yaml_layout(source, options)
    images, labels = [image for image, _ in layout.entries], [label for _, label in layout.entries]
    if not any(labels):
        raise InputError(f"{source}: holds no VOC .xml files or YOLO .txt labels; for COCO, pass the JSON file itself")
    if not any(images) and not options.image_size:
        raise InputError(
            f"{source}: found no images for these labels, and their sizes are needed; pass --images DIR, or "
            "--image-size 640x480 if all have one size"
        )
    names = layout.names.names
    if names is None and options.classes and not any(map(str.isdecimal, options.classes)):
        names = list(options.classes)  # the labels' numbers can only mean these
    parse_files = partial(
        parse_labels, class_count=len(names) if names else None, pose_columns=layout.names.pose_columns
    )
    parts = workers.in_batches(parse_files, labels, _FILES_PER_TASK, "reading")
    counts, line, box_class, corners, from_polygon = joined(parts, Labels.__struct_fields__).values()
    names = names or [""] * (int(box_class.max(initial=-1)) + 1)
    names = distinct_names(names, range(len(names)))

    orphan = np.array([image is None for image in images]) & any(images)
    if options.image_size:
        size = np.where(orphan, np.nan, np.array(options.image_size)[:, None])
    else:
        size = image_sizes(images, workers)
    corners *= np.tile(size, (2, 1)).repeat(counts, axis=1)
    file_names = _relative([image or f"{str(label)[:-4]}.jpg" for image, label in layout.entries], ~orphan)
    stems = [name.rpartition(".")[0] for name in file_names]
    namesakes = Counter(stems)
    files = [source, *layout.lists, *filter(None, [layout.names.file, *images, *labels])]
    return Parsed(
        source=Source(source, "yolo", None, {name: index for index, name in enumerate(names)}, files),
        class_names=names,
        pictures=None,
        image_id=texts([stem if namesakes[stem] == 1 else name for stem, name in zip(stems, file_names)]),
        file_name=texts(file_names),
        label_file=texts([label or image for image, label in layout.entries]),
        size=size,
        box_image=owners(counts),
        box_class=box_class,
        box_id=positions(counts),
        record=line,
        corners=corners,
        ignored=np.zeros(len(line), bool),
        skip=orphan.repeat(counts) * np.uint8(Skip.NO_IMAGE),
        repaired={"box_from_polygon": from_polygon},
    )


def _relative(paths: list[str], kept: Mask) -> list[str]:
    """Paths within the deepest folder that holds all the kept ones; bare names for the others."""
    shared = posixpath.commonprefix([path for path, is_kept in zip(paths, kept) if is_kept]).rfind("/") + 1
    return [path_text(path[shared:] if is_kept else posixpath.basename(path)) for path, is_kept in zip(paths, kept)]
