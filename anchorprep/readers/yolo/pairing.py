"""Work out which of a YOLO folder's label files goes with which image."""

import posixpath
import re
from functools import lru_cache

from anchorprep.errors import InputError
from anchorprep.readers.images import ImageIndex, is_image, stem
from anchorprep.readers.parsed import ReadOptions, number
from anchorprep.readers.yolo.names import is_names_file
from anchorprep.runtime import storage

Entry = tuple[str | None, str | None]  # an image and its label file; either may be missing

_LAST_IMAGES_FOLDER = re.compile(r"(.*)/(?:images|JPEGImages)(?=/|$)", re.DOTALL)
_LAST_LABELS_FOLDER = re.compile(r"(.*)/labels(?=/|$)", re.DOTALL)


def is_text(name: str) -> bool:
    return name[-4:].lower() == ".txt"


@lru_cache(maxsize=1024)
def labels_folder(folder: str) -> str:
    """Where the trainers look for a folder's labels: its last `images` or `JPEGImages` becomes `labels`."""
    return _LAST_IMAGES_FOLDER.sub(r"\1/labels", folder, count=1)


def _twins(folder: str) -> set[str]:
    """The folders that would hold the other half, if this one has only images or only labels."""
    for_images = (_LAST_LABELS_FOLDER.sub(rf"\1/{name}", folder, count=1) for name in ("images", "JPEGImages"))
    return {labels_folder(folder), *for_images} - {folder}


def _in_labels_folder(image: str) -> str:
    """The path of an image's label file there, less its suffix."""
    folder, _, name = stem(image).rpartition("/")
    return f"{labels_folder(folder)}/{name}"


def label_files(folder: str, files: list[str]) -> list[str]:
    """The text files that are labels, among a folder's own or in its `labels` twin."""
    if not (texts := list(filter(_may_be_label, files))) and not any(map(is_image, files)):
        return []
    folder = storage.absolute(folder)
    if (twin := labels_folder(folder)) != folder:
        prefix = posixpath.relpath(twin.removeprefix("s3:/"), folder.removeprefix("s3:/"))
        texts += [f"{prefix}/{name}" for name in storage.walk(twin) if _may_be_label(name)]
    stems = {name.rpartition("/")[2].rpartition(".")[0] for name in files if not is_text(name)} if texts else set()
    return [
        name for name in texts if name.rpartition("/")[2][:-4] in stems or _holds_labels(storage.join(folder, name))
    ]


def folder_entries(folder: str, files: list[str], options: ReadOptions, is_listed: bool = False) -> list[Entry]:
    """The folder may hold images, labels or both; the other half may be in its twin, or in --images.

    If a data YAML lists the folder, all its images count. Otherwise one without labels is background only if it lies
    beside labelled ones, or within the same images/ folder: any others are plots, or a split that has no labels.
    """
    paths = [f"{folder}/{name}" for name in files]
    images, labels, label_of = _paired(paths)
    listed = set(images) if is_listed else set()
    if not label_of:
        images, labels, label_of = _paired(
            paths + [f"{twin}/{name}" for twin in _twins(folder) for name in storage.walk(twin)]
        )
    if options.images:
        images = [storage.join(options.images, name) for name in filter(is_image, storage.walk(options.images))]
    if options.images or not label_of:  # the latter: folders of other names
        label_of = _labels_elsewhere(ImageIndex([options.images or folder]), labels, folder)

    beside = set(map(_folder_of, label_of))
    trees = {_images_tree(image) for image, label in label_of.items() if _in_labels_folder(image) == label[:-4]} - {""}
    entries: list[Entry] = [
        (image, label_of.get(image))
        for image in images
        if _folder_of(image) in beside or _images_tree(image) in trees or image in listed
    ]
    orphans = sorted(set(labels.values()) - set(label_of.values()))
    return entries + [(None, label) for label in orphans if _holds_labels(label)]


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def _images_tree(image: str) -> str:
    """The folder that holds the images/ folder that the image is in; empty if there is none."""
    return image.rpartition("/images/")[0]


def _paired(paths: list[str]) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """The images; the label files, by their path less the suffix; and image → label where the paths agree."""
    images = sorted(filter(is_image, paths))
    labels = {path[:-4]: path for path in sorted(paths, reverse=True) if _may_be_label(path)}
    found = ((image, labels.get(_in_labels_folder(image)) or labels.get(stem(image))) for image in images)
    return images, labels, {image: label for image, label in found if label}


def _labels_elsewhere(index: ImageIndex, labels: dict[str, str], folder: str) -> dict[str, str]:
    """Image → label, by name. Folders decide only between namesakes."""
    label_of: dict[str, str] = {}
    for key, label in labels.items():
        images = index.find(f"{posixpath.basename(key)}.jpg", near=key.removeprefix(posixpath.dirname(folder)))
        if len(set(map(_folder_of, images))) > 1:
            raise InputError(f"{label}: may belong to {images[0]} or to {images[-1]}; point --images at one folder")
        for image in images:
            if label_of.setdefault(image, label) != label:
                raise InputError(f"{image}: has two label files, {label_of[image]} and {label}; pass one's folder")
    return label_of


def _may_be_label(path: str) -> bool:
    return is_text(path) and not is_names_file(path)


def _holds_labels(path: str) -> bool:
    """Whether a text file without an image is labels, not notes or a list of paths."""
    with storage.open_binary(path) as file:
        words = file.read(512).decode("utf-8-sig", "replace").replace("\0", "").strip().partition("\n")[0].split()
    if words and is_image(words[-1]):
        return False
    return (len(words) >= 5 and all(number(word) >= -1 for word in words[1:3])) or (
        "labels" in path.split("/")[-3:] and (not words or number(words[0]) >= -1 or words[0].startswith("#"))
    )
