"""Find each annotated image's photo."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from anchorprep.errors import InputError
from anchorprep.names import canonical
from anchorprep.runtime import storage

if TYPE_CHECKING:
    pass


_SUFFIX_WORDS = "jpg jpeg png jfif mpo jp2 bmp webp tif tiff dng gif avif heic heif ppm pgm pfm"
IMAGE_SUFFIXES = tuple(f".{word}" for word in _SUFFIX_WORDS.split())


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def stem(name: str) -> str:
    """The name less an image suffix; other dots stay."""
    return name.rpartition(".")[0] if is_image(name) else name


def require_images_folder(folder: str | None) -> None:
    if folder and not storage.is_folder(folder):
        raise InputError(f"{folder}: --images must be a folder")


class ImageIndex:
    """The images below some folders, listed when first needed. `beside` is searched by exact path alone."""

    def __init__(self, folders: Sequence[str], beside: str | None = None) -> None:
        self._folders, self._beside = folders, beside

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[str, list[str]]]]:
        index = defaultdict(list)
        for folder in dict.fromkeys(map(storage.absolute, self._folders)):
            for name in filter(is_image, storage.walk(folder)):
                *folders, last = name.split("/")
                index[canonical(stem(last))].append((f"{folder}/{name}", folders))
        return index

    def find(self, name: str, near: str = "") -> list[str]:
        """The images that `name` may mean, whatever their suffix; of namesakes, those with paths most like `near`."""
        if self._beside and is_image(name) and storage.is_file(path := storage.join(self._beside, name)):
            return [path]
        *wanted, last = name.split("/")
        found = {
            path
            for path, folders in self._by_stem.get(canonical(stem(last)), ())
            if all(ours == theirs for ours, theirs in zip(wanted[::-1], folders[::-1]))
        }
        if len(found) < 2:
            return list(found)
        likeness = {path: (len({*path.split("/")} & {*near.split("/")}), path.endswith(f"/{last}")) for path in found}
        best = max(likeness.values())
        return sorted(path for path in found if likeness[path] == best)

    def find_one(self, name: str, near: str = "") -> str | None:
        found = self.find(name, near)
        return found[0] if len(found) == 1 else None

    def find_each(self, names: Iterable[str], near: Iterable[str]) -> list[str | None]:
        return list(map(self.find_one, names, near))
