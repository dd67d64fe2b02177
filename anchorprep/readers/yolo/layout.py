"""Work out which of a YOLO source's label files goes with which image."""

import posixpath

from msgspec import Struct

from anchorprep import limits
from anchorprep.errors import InputError
from anchorprep.readers.images import ImageIndex, is_image, stem
from anchorprep.readers.parsed import ReadOptions, number
from anchorprep.readers.yolo.names import Names, is_names_file, names_near, yaml_names
from anchorprep.runtime import storage, yaml_text

Entry = tuple[str | None, str | None]  # an image and its label file; either may be missing


class Layout(Struct, frozen=True):
    entries: list[Entry]
    names: Names
    lists: list[str]  # files of image paths


def is_text(name: str) -> bool:
    return name[-4:].lower() == ".txt"


def folder_layout(folder: str, files: list[str], options: ReadOptions) -> Layout:
    folder = storage.absolute(folder)
    return Layout(_folder_entries(folder, files, options), names_near(folder, files), [])


def list_layout(path: str, options: ReadOptions) -> Layout:
    folder = storage.parent(path)
    return Layout(_list_entries(path, folder, options), names_near(folder, storage.children(folder)), [path])


def yaml_layout(path: str, options: ReadOptions) -> Layout:
    document, split, here = yaml_text.load(path), options.split or "train", storage.parent(path)
    if not isinstance(document, dict) or not document.get(split):
        keys = ", ".join(document) if isinstance(document, dict) else "none"
        raise InputError(f"{path}: this data YAML has no `{split}` split (its keys: {keys}); choose one with --split")
    root = storage.join(here, str(document.get("path") or ".").replace("\\", "/"))
    entries, lists = [], []
    for item in document[split] if isinstance(document[split], list) else [document[split]]:
        name = str(item).replace("\\", "/")
        # `path` often names another machine's folder, and Roboflow writes ../train for a folder beside the YAML.
        places = [storage.join(base, form) for base in (root, here) for form in (name, name.removeprefix("../"))]
        place = next((p for p in places if storage.is_file(p) or any(map(storage.is_folder, (p, _swap(p))))), None)
        if place is None:
            raise InputError(f"{path}: `{split}` points to {places[0]}, which does not exist; mend `{split}` or `path`")
        if storage.is_file(place):
            entries += _list_entries(place, root, options)
            lists.append(place)
        else:
            entries += _folder_entries(place, storage.walk(place), options)
    return Layout(list(dict.fromkeys(entries)), yaml_names(path, document), lists)


def _swap(path: str, old: str = "images", new: str = "labels") -> str:
    """The path with its last folder of one name renamed, as Ultralytics finds labels."""
    before, found, after = f"{path}/".rpartition(f"/{old}/")
    return f"{before}/{new}/{after}".rstrip("/") if found else path


def _folder_entries(folder: str, files: list[str], options: ReadOptions) -> list[Entry]:
    """The folder may hold images, labels or both; the other half may be in its twin, or in --images."""
    paths = [f"{folder}/{name}" for name in files]
    images, labels, label_of = _paired(paths)
    if not label_of:
        twins = {_swap(folder), _swap(folder, "labels", "images")} - {folder}
        images, labels, label_of = _paired(paths + [f"{twin}/{name}" for twin in twins for name in storage.walk(twin)])
    if options.images:
        images = [storage.join(options.images, name) for name in filter(is_image, storage.walk(options.images))]
    if options.images or not label_of:  # the latter: folders of other names, such as darknet's JPEGImages
        label_of = _labels_elsewhere(ImageIndex([options.images or folder]), labels, folder)

    # An image without labels is background if it lies beside labelled ones, or within the same images/ folder.
    # Any others are plots, or a split that has no labels.
    beside = set(map(posixpath.dirname, label_of))
    trees = {image.rpartition("/images/")[0] for image, label in label_of.items() if _swap(stem(image)) == label[:-4]}
    trees.discard("")
    entries: list[Entry] = [
        (image, label_of.get(image))
        for image in images
        if posixpath.dirname(image) in beside or image.rpartition("/images/")[0] in trees
    ]
    orphans = sorted(set(labels.values()) - set(label_of.values()))
    return entries + [(None, label) for label in orphans if _holds_labels(label)]


def _paired(paths: list[str]) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """The images; the label files, by their path less the suffix; and image → label where the paths agree."""
    images = sorted(filter(is_image, paths))
    labels = {path[:-4]: path for path in sorted(paths, reverse=True) if _may_be_label(path)}
    found = ((image, labels.get(_swap(stem(image))) or labels.get(stem(image))) for image in images)
    return images, labels, {image: label for image, label in found if label}


def _labels_elsewhere(index: ImageIndex, labels: dict[str, str], folder: str) -> dict[str, str]:
    """Image → label, by name. Folders decide only between namesakes."""
    label_of: dict[str, str] = {}
    for key, label in labels.items():
        images = index.find(f"{posixpath.basename(key)}.jpg", near=key.removeprefix(posixpath.dirname(folder)))
        if len(set(map(posixpath.dirname, images))) > 1:
            raise InputError(f"{label}: may belong to {images[0]} or to {images[-1]}; point --images at one folder")
        for image in images:
            if label_of.setdefault(image, label) != label:
                raise InputError(f"{image}: has two label files, {label_of[image]} and {label}; pass one's folder")
    return label_of


def _list_entries(path: str, root: str, options: ReadOptions) -> list[Entry]:
    listings: dict[str, dict[str, str]] = {}  # folder → name in lower-case suffix → path

    def existing(file: str) -> str | None:
        folder, name = posixpath.split(file)
        if folder not in listings:
            listings[folder] = {_fold_suffix(child): f"{folder}/{child}" for child in storage.children(folder)}
        return listings[folder].get(_fold_suffix(name))

    here, elsewhere, entries = storage.parent(path), ImageIndex([options.images] if options.images else []), []
    for line, text in enumerate(storage.read_text(path, limits.LIST_FILE_BYTES).splitlines(), 1):
        if not (name := text.strip().replace("\\", "/")):
            continue
        if not is_image(name):
            raise InputError(
                f"{path}, line {line}: not an image's path, and there is no Annotations folder nearby for a VOC "
                "split list; for label files, pass their folder"
            )
        # Darknet's paths start above the list's folder, with data/.
        for image in (storage.join(here, name), storage.join(root, name), storage.join(here, name.partition("/")[2])):
            label = existing(f"{_swap(stem(image))}.txt") or existing(f"{stem(image)}.txt")
            if label or existing(image):
                break
        entry = (existing(image) or elsewhere.find_one(posixpath.basename(name), name), label)
        if entry == (None, None):
            raise InputError(f"{path}, line {line}: neither {name} nor its label file exists; mend or remove the line")
        entries.append(entry)
    return list(dict.fromkeys(entries))


def _fold_suffix(name: str) -> str:
    start, dot, suffix = name.rpartition(".")
    return start + dot + suffix.lower()


def _may_be_label(path: str) -> bool:
    return is_text(path) and not is_names_file(path)


def _holds_labels(path: str) -> bool:
    """Whether a text file without an image is labels, not notes or a list of paths."""
    with storage.open_binary(path) as file:
        words = file.read(512).decode("utf-8-sig", "replace").replace("\0", "").strip().partition("\n")[0].split()
    if words and is_image(words[-1]):
        return False
    return (len(words) >= 5 and all(number(word) >= -1 for word in words[1:4])) or (
        "labels" in path.split("/")[-3:] and (not words or number(words[0]) >= 0 or words[0].startswith("#"))
    )
