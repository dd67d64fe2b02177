"""The files that name a YOLO set's images: a list of them, an Ultralytics data YAML, or darknet's .data file."""

import posixpath
from collections import defaultdict
from functools import partial
from typing import Any

from msgspec import Struct

from anchorprep import limits
from anchorprep.errors import InputError
from anchorprep.readers.images import ImageIndex, is_image, stem
from anchorprep.readers.parsed import ReadOptions, some_of
from anchorprep.readers.yolo.names import Names, data_yaml, names_near, stated_names
from anchorprep.readers.yolo.pairing import Entry, folder_entries, labels_folder
from anchorprep.readers.yolo.paths import PathFinder
from anchorprep.runtime import storage

_VAL_KEYS = ("val", "valid", "validation")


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
    elsewhere, gone = ImageIndex([options.images] if options.images else []), []
    for folder, name in listed:
        image, label = folders.entry(place, name) if (place := places[folder]) else (None, None)
        if (image := image or elsewhere.find_one(name, f"{folder}/{name}")) or label:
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
