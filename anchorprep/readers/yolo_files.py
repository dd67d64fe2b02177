"""Which images a YOLO source has, and which label file goes with each.

A source is a folder, a list of images, an Ultralytics data YAML, or darknet's .data file.
"""

import posixpath
import re
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from anchorprep import limits
from anchorprep.annotations import PhotoFault, ReadOptions
from anchorprep.errors import InputError
from anchorprep.names import some_of
from anchorprep.photos.find import LABEL_FOLDERS, PhotoSearch, describe_faults, is_image, stem
from anchorprep.readers.parsed import number
from anchorprep.readers.yolo_names import Names, PathFinder, data_yaml, is_names_file, names_near, stated_names
from anchorprep.runtime import storage

_VAL_KEYS = ("val", "valid", "validation")

Entry = tuple[str | None, str | None]  # an image and its label file; either may be missing

_LAST_IMAGES_FOLDER = re.compile(r"(.*)/(?:images|JPEGImages)(?=/|$)", re.DOTALL)
_LAST_LABELS_FOLDER = re.compile(r"(.*)/labels(?=/|$)", re.DOTALL)


class Listing(Struct):
    entries: list[Entry] = []
    names: Names = Names()
    lists: list[str] = []  # files of image paths
    warnings: list[str] = []


def list_listing(path: str, options: ReadOptions) -> Listing:
    folder = storage.parent(path)
    listing = Listing(names=names_near(folder, storage.children(folder)))
    _add_list(listing, path, None, options)
    return listing


def data_file_listing(path: str, options: ReadOptions) -> Listing:
    """One split of a data YAML or of a .data file, which have the same keys."""
    document = _darknet_data(path) if path.lower().endswith(".data") else data_yaml(path)
    split = options.split or "train"
    key = next((key for key in (split, *(_VAL_KEYS if split in _VAL_KEYS else ())) if document.get(key)), None)
    if key is None:
        raise InputError(
            f"{path}: has no `{split}` split (its keys: {', '.join(document) or 'none'}); choose one with --split"
        )

    finder, root = PathFinder(path), str(document.get("path", ""))
    listing = Listing(names=stated_names(path, document, finder))
    for item in document[key] if isinstance(document[key], list) else [document[key]]:
        written = posixpath.join(root.replace("\\", "/"), name := str(item).replace("\\", "/"))
        if (place := finder.find(written, _is_split) or finder.find(name, _is_split)) is None:
            raise InputError(f"{path}: `{key}` points to {written}, which does not exist; mend `{key}` or `path`")
        if storage.is_file(place):
            _add_list(listing, place, PathFinder(path).find(root, storage.is_folder), options)
        else:
            listing.entries += folder_entries(place, storage.walk(place), options, is_listed=True)
    listing.warnings += finder.warnings
    return listing


def _is_split(path: str) -> bool:
    return storage.is_file(path) or storage.is_folder(path) or storage.is_folder(labels_folder(path))


def _darknet_data(path: str) -> dict[str, Any]:
    lines = (line.partition("=") for line in storage.read_text(path, limits.YAML_FILE_BYTES).splitlines())
    settings = {key.strip(): value.strip() for key, _, value in lines if value.strip() and key.strip()[:1] not in "#;"}
    return {("nc" if key == "classes" else key): value for key, value in settings.items()}


class _Folders:
    """Each folder is listed once. A suffix is matched in any case."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, str]] = {}

    def entry(self, folder: str, image: str) -> Entry:
        label = f"{stem(image)}.txt"
        return self._file(folder, image), self._file(labels_folder(folder), label) or self._file(folder, label)

    def has_any(self, images: list[str], folder: str) -> bool:
        return any(any(self.entry(folder, image)) for image in images)

    def _file(self, folder: str, name: str) -> str | None:
        if folder not in self._folders:
            self._folders[folder] = {_fold_suffix(child): f"{folder}/{child}" for child in storage.children(folder)}
        return self._folders[folder].get(_fold_suffix(name))


def _fold_suffix(name: str) -> str:
    start, dot, suffix = name.rpartition(".")
    return start + dot + suffix.lower()


def _add_list(listing: Listing, path: str, root: str | None, options: ReadOptions) -> None:
    listed = _listed_images(path)
    by_folder = defaultdict(list)
    for folder, name in listed:
        by_folder[folder].append(name)
    # A folder is found as a whole, so that an image that is gone cannot be taken for a namesake elsewhere.
    finder, folders = PathFinder(path, root), _Folders()
    places = {
        folder: finder.find(folder, partial(folders.has_any, images), may_vanish=True)
        for folder, images in by_folder.items()
    }
    entries = [folders.entry(place, name) if (place := places[folder]) else (None, None) for folder, name in listed]
    if not all(image for image, _ in entries):
        found = _listed_photos(listed, places, options, path)
        entries = [(image or photo, label) for (image, label), photo in zip(entries, found)]
    gone = []
    for (folder, name), (image, label) in zip(listed, entries):
        if image or label:
            listing.entries.append((image, label))
        else:
            gone.append(posixpath.join(folder, name))
    if gone and len(gone) == len(listed):
        raise InputError(
            f"{path}: neither the images that it lists nor their labels exist, such as {gone[0]}; mend the paths"
        )
    listing.lists.append(path)
    listing.warnings += finder.warnings
    if gone:
        listing.warnings.append(
            f"{path}: listed images that are gone, with their labels: {len(gone):,} ({some_of(gone)})"
        )


def _listed_photos(
    listed: list[tuple[str, str]], places: dict[str, str | None], options: ReadOptions, path: str
) -> list[str | None]:
    """For a list whose photos are in --images, or else in their own folders under another suffix."""
    if options.images:
        found = PhotoSearch(options.images, source=path).find(
            [name for _, name in listed], [folder for folder, _ in listed]
        )
        return [photo if isinstance(photo, str) else None for photo in found]
    by_folder = defaultdict(list)
    for folder, name in listed:
        by_folder[places[folder]].append(name)
    photos = {
        (place, name): photo
        for place, names in by_folder.items()
        if place and storage.is_folder(place)
        for name, photo in zip(names, PhotoSearch(place).find(names))
        if isinstance(photo, str) and _folder_of(photo) == place
    }
    return [photos.get((places[folder] or "", name)) for folder, name in listed]


def _listed_images(path: str) -> list[tuple[str, str]]:
    """Each line's folder and file name."""
    listed = []
    for line, text in enumerate(storage.read_text(path, limits.LIST_FILE_BYTES).splitlines(), 1):
        if not (name := text.strip().replace("\\", "/")):
            continue
        if not is_image(name):
            raise InputError(
                f"{path}, line {line}: not an image's path, and there is no Annotations folder nearby for a VOC "
                "split list; for label files, pass their folder"
            )
        listed.append(posixpath.split(name))
    return listed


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
    if labels and (options.images or not label_of):  # the latter: folders of other names
        label_of = _labels_elsewhere(list(labels.values()), folder, options)
        holders = [options.images] if options.images else set(map(_folder_of, label_of))
        images = sorted({storage.join(each, name) for each in holders for name in storage.walk(each) if is_image(name)})
    elif options.images:
        images = []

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
    """The images; the label files, by their path less the suffix; and image → label where the paths agree.

    An image in a folder of labels is passed over here, as it may be a mask.
    """
    images = sorted(filter(is_image, paths))
    labels = {path[:-4]: path for path in sorted(paths, reverse=True) if _may_be_label(path)}
    found = ((image, labels.get(_in_labels_folder(image)) or labels.get(stem(image))) for image in images)
    return images, labels, {image: label for image, label in found if label and not _is_for_labels(_folder_of(image))}


@lru_cache(maxsize=1024)
def _is_for_labels(folder: str) -> bool:
    return labels_folder(folder) == folder and not LABEL_FOLDERS.isdisjoint(folder.lower().split("/")[-2:])


def _labels_elsewhere(labels: list[str], folder: str, options: ReadOptions) -> dict[str, str]:
    """Image → label, by the rule that finds any format's photos."""
    folders, names = zip(*(posixpath.split(label[:-4]) for label in labels))
    found = PhotoSearch(options.images, folder, folder).find(names, folders)
    if twice := describe_faults(each for each in found if isinstance(each, PhotoFault) and each.is_ambiguous):
        raise InputError(f"{folder}: cannot tell which photos the labels belong to: {'; '.join(twice)}")
    return {image: label for image, label in zip(found, labels) if isinstance(image, str)}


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
