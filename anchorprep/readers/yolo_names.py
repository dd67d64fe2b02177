"""A YOLO source's class names, and the rule for the paths within its data YAML, .data file or list of images."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from anchorprep import limits
from anchorprep.errors import InputError
from anchorprep.names import canonical
from anchorprep.photos.find import is_image
from anchorprep.runtime import storage

_NULLS = ("", "~", "null", "Null", "NULL", "None")


class PathFinder:
    """A path is tried as written: from its file's folder, that folder's parent, and the working folder.

    Failing that, it was written on another machine, and is found by its longest tail that exists in one of those.
    """

    def __init__(self, file: str, root: str | None = None) -> None:
        """`root` is a further folder to try, after the file's own."""
        self._file, self._here = file, storage.parent(file)
        working = None if storage.is_remote(file) else storage.absolute(".")
        self._bases = list(dict.fromkeys(filter(None, [self._here, root, storage.parent(self._here), working])))
        self.warnings: list[str] = []

    def find(self, written: str, exists: Callable[[str], bool], may_vanish: bool = False) -> str | None:
        """With `may_vanish`, the tail may be empty, as for the folder of images that now lie beside their list."""
        written = written.strip().replace("\\", "/")
        if place := next(filter(exists, self._as_written(written)), None):
            return place
        if (place := next(filter(exists, self._tails(written, may_vanish)), None)) and not self.warnings:
            self.warnings.append(f"{self._file}: {written} is not there, so {place} is read in its place")
        return place

    def _as_written(self, written: str) -> Iterator[str]:
        yield storage.join(self._here, written)
        yield storage.join(self._here, written.removeprefix("../"))  # Roboflow's way to name a folder beside the YAML
        yield from (storage.join(base, written) for base in self._bases[1:])

    def _tails(self, written: str, may_vanish: bool) -> Iterator[str]:
        parts = [part for part in posixpath.normpath(written).split("/") if part not in ("", ".", "..")]
        for start in range(len(parts) + 1 if may_vanish else len(parts)):
            yield from (storage.join(base, *parts[start:]) for base in self._bases)


class Names(Struct, frozen=True):
    names: list[str] | None = None
    pose_columns: int | None = None
    file: str | None = None


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def is_names_file(path: str) -> bool:
    return f"/{path}".lower().endswith((".names", ".labels", "/classes.txt"))


def names_near(folder: str, files: list[str]) -> Names:
    """From the folder's own names files or data YAML; failing that, from those of the data set above it."""
    for _ in range(3):
        found = [_file_names(f"{folder}/{name}") for name in files if is_names_file(name)]
        for path in (f"{folder}/{name}" for name in files if is_yaml(name) and "/" not in name):
            if "names" in (document := data_yaml(path)):
                found.insert(0, stated_names(path, document, PathFinder(path)))
        found = found or [names for name in files if (names := _names_in_text(folder, name))]
        if found := [names for names in found if names.names]:
            for other in found:
                if other.names != found[0].names:
                    raise InputError(f"{found[0].file} and {other.file} list different class names; keep one of them")
            return found[0]
        if not {"images", "labels", "train", "val", "valid", "test", "obj_train_data", "JPEGImages"} & {
            *folder.split("/")[-2:]
        }:
            break
        folder = storage.parent(folder)
        files = [name for name in storage.children(folder) if not storage.is_litter(name)]
    return Names()


def _names_in_text(folder: str, name: str) -> Names | None:
    """Some tools keep the names in a labels.txt. Others give that name to a list of paths, or to one image's labels."""
    if not re.fullmatch(r"labels?\.txt|names\.txt|\w*_(classes|names)\.txt", name.rpartition("/")[2].lower()):
        return None
    names = _file_names(f"{folder}/{name}")
    is_other = (
        is_image(line) or re.match(r"-?[\d.]+\s+-?[\d.]+|.*\.txt$|__ignore__", line) for line in names.names or []
    )
    return None if any(is_other) else names


def _file_names(path: str) -> Names:
    lines = storage.read_text(path, limits.ANNOTATION_FILE_BYTES).strip().splitlines()
    return Names(list(map(canonical, lines)), None, path)


def data_yaml(path: str) -> dict[str, Any]:
    """Its keys that have a value."""
    from anchorprep.runtime import yaml_text

    document = yaml_text.load(path)
    return {key: value for key, value in document.items() if value not in _NULLS} if isinstance(document, dict) else {}


def stated_names(path: str, document: dict[str, Any], finder: PathFinder) -> Names:
    """Those of a data YAML or .data file: in it, or in a file that it names."""
    names, shape = document.get("names") or None, document.get("kpt_shape")
    file = path
    if isinstance(names, str):
        if (found := finder.find(names, storage.is_file)) is None:
            raise InputError(
                f"{path}: `names` points to {names}, which does not exist; mend it, or list them as [cat, dog]"
            )
        names, file = _file_names(found).names, found
    try:
        if isinstance(names, dict):
            by_index = {int(index): name for index, name in names.items()}
            if not 0 <= min(by_index) <= max(by_index) < limits.CLASSES:
                raise ValueError
            names = [by_index.get(index, "") for index in range(max(by_index) + 1)]
        elif names is None and "nc" in document:
            names = [""] * min(int(document["nc"]), limits.CLASSES)
        pose_columns = 5 + int(shape[0]) * int(shape[1]) if shape else None
        return Names(names and list(map(canonical, names)), pose_columns, file)
    except (ValueError, TypeError, AttributeError, LookupError):
        raise InputError(
            f"{path}: write `names` as [cat, dog] or {{0: cat, 1: dog}}, `nc` as a number, `kpt_shape` as [17, 3]"
        ) from None
