"""Find each annotated image's photo. One rule serves every format, and is applied once for a source.

1. Look below --images, or else below the source's own folder and in the usual places near it.
2. The photos' folder is the one under which most of the source's names lie, with their subfolders. Exact names count
   before the same stem with another suffix.
3. If a second folder holds over half as many, take the one that the source points to. Otherwise refuse.
4. A photo that is not in that folder is missing. Only where no name occurs twice may photos lie in several folders.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from anchorprep.annotations import PhotoFault
from anchorprep.errors import InputError
from anchorprep.names import canonical, some_of
from anchorprep.runtime import storage

_SUFFIX_WORDS = "jpg jpeg png jfif mpo jp2 bmp webp tif tiff dng gif avif heic heif ppm pgm pfm"
IMAGE_SUFFIXES = tuple(f".{word}" for word in _SUFFIX_WORDS.split())
SPLIT_WORD = "trainval|training|train|validation|valid|val|eval|testing|test"
LABEL_FOLDERS = frozenset({"annotations", "labels", "xmls"})
_PHOTO_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "photos"})
_FILES_IN_A_GLANCE = 5000

Holdings = dict[str, dict[str, list[str]]]  # folder → name → the files below that folder that the name may mean


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def stem(name: str) -> str:
    """The name less an image suffix; other dots stay."""
    return name.rpartition(".")[0] if is_image(name) else name


def require_images_folder(folder: str | None) -> None:
    if folder and not storage.is_folder(folder):
        raise InputError(f"{folder}: --images must be a folder")


class _Settled(NamedTuple):
    files: dict[str, list[str]]  # name → its photo, or several that it may equally mean
    exact: set[str]  # the names that have a photo with their own suffix
    folder: str = ""
    rival: str = ""  # a second folder that serves as well. Then no name has a photo


class PhotoSearch:
    """The photos in the places where a source's may be. They are listed when they are first needed."""

    def __init__(self, images: str | None, own_folder: str | None = None, source: str = "") -> None:
        """`source` is the path whose words may point to a folder, as train.json does to train/."""
        self._images, self._source = images and storage.absolute(images), source and storage.absolute(source)
        self._own_folder = self._images or (own_folder and storage.absolute(own_folder))

    def find(self, names: Sequence[str], label_folders: Sequence[str] = ()) -> list[str | PhotoFault]:
        """Each name's photo, or why it has none.

        Where each image has a label file, `label_folders` are those files' folders. They tell namesakes apart.
        """
        names, files = self._with_outlying(names)
        subfolders, shared = _distinguishing(label_folders or [""] * len(names))
        written = [_key(f"{subfolder}/{name}") for subfolder, name in zip(subfolders, names)]
        source, has_subfolders = f"{self._source}/{shared}", any(subfolders)
        spelled, best = written, _settle(files, written, source, has_subfolders)
        if len(best.exact) < len(set(written)) and not best.rival:
            # The photos may not follow the labels' subfolders, or the names may be paths on another machine.
            shorter = list(map(_key, names)) if has_subfolders else self._shortened(written, best)
            other = best if shorter == written else _settle(files, shorter, source, False)
            if _is_better(other, shorter, best, written):
                spelled, best = shorter, other
        return [self._photo(best, name, shown) for name, shown in zip(spelled, written)]

    def has_any(self, names: Iterable[str]) -> bool:
        """Whether a photo of one of these names is among the first files in some place. It lists no large tree."""
        first_files = (
            file for place in self._places for file in islice(storage.files_below(place), _FILES_IN_A_GLANCE)
        )
        stems = {stem(posixpath.basename(file)) for file in first_files if is_image(file)}
        return bool(stems) and any(stem(name.rpartition("/")[2]) in stems for name in names)

    @cached_property
    def _places(self) -> list[str]:
        """The source's own folder comes last."""
        if not (own := self._own_folder) or self._images:
            return [own] if own else []
        parents = [own, storage.parent(own)]
        if posixpath.basename(parents[1]).lower() in LABEL_FOLDERS:  # Annotations/val, or annotations/xmls
            parents.append(storage.parent(parents[1]))
        split = posixpath.basename(self._source).partition(".")[0].rpartition("_")[2]  # instances_val2017.json
        places = []
        for parent in parents:
            try:
                usual = [name for name in storage.children(parent) if name.lower() in _PHOTO_FOLDERS or name == split]
            except PermissionError:  # then it is not this user's
                continue
            places += [storage.join(parent, name) for name in usual]
        return [*(place for place in dict.fromkeys(places) if place != own and storage.is_folder(place)), own]

    @cached_property
    def _files(self) -> list[str]:
        outermost = [
            place for place in self._places if not any(place.startswith(f"{other}/") for other in self._places)
        ]
        return sorted(f"{place}/{name}" for place in outermost for name in storage.files_below(place) if is_image(name))

    def _with_outlying(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """The names and the files. A path that leads out of the listed folders counts where it exists as written."""
        paths = {}
        for name in names if self._own_folder else ():
            is_outlying = "/." in f"/{name.removeprefix('./')}" or (name.startswith("/") and not self._images)
            if is_outlying and is_image(name) and storage.is_file(path := storage.join(self._own_folder or "", name)):
                paths[name] = path
        files = list(dict.fromkeys([*self._files, *paths.values()])) if paths else self._files
        return [paths.get(name, name) for name in names], files

    def _shortened(self, names: list[str], found: _Settled) -> list[str]:
        """Each name that has no photo, less the leading folders that stand for one of the places."""
        within = {
            stem(_key(file[len(place) :]))
            for place in self._places
            for file in self._files
            if file.startswith(f"{place}/")
        }

        def shortened(name: str) -> str:
            parts = name.split("/")
            tails = ("/".join(parts[start:]) for start in range(len(parts)))
            return next((tail for tail in tails if stem(tail) in within), name)

        return [name if name in found.exact else shortened(name) for name in names]

    def _photo(self, settled: _Settled, name: str, shown: str) -> str | PhotoFault:
        files, shown = settled.files.get(name, []), shown or "an image without a name"
        if len(files) == 1:
            return files[0]
        if settled.rival:
            cause = f"found twice, in {settled.folder} and in {settled.rival}; point --images at one of them"
            return PhotoFault("no_image", cause, shown, is_ambiguous=True)
        if files:
            return PhotoFault("no_image", "found twice", f"{shown} ({' and '.join(files[:2])})", is_ambiguous=True)
        where = settled.folder or " and ".join(reversed(self._places)) or "any folder"
        return PhotoFault("no_image", f"missing from {where}", shown)


def _key(path: str) -> str:
    return "/".join(canonical(part) for part in path.split("/") if part not in ("", ".", ".."))


def _distinguishing(folders: Sequence[str]) -> tuple[list[str], str]:
    """Each folder less the first and last parts that all share, and those first parts: a/x/b, a/y/b → x, y and a."""
    parts = {folder: folder.split("/") for folder in folders}
    leading = _shared_length(list(parts.values()))
    trailing = _shared_length([each[leading:][::-1] for each in parts.values()])
    own = {folder: "/".join(each[leading : len(each) - trailing]) for folder, each in parts.items()}
    return [own[folder] for folder in folders], "/".join(next(iter(parts.values()), [])[:leading])


def _shared_length(paths: list[list[str]]) -> int:
    return len(posixpath.commonprefix(paths))


def _is_better(new: _Settled, new_names: list[str], old: _Settled, old_names: list[str]) -> bool:
    """Whether shorter names find more, keep the photos that were found, and lead no two names to one file."""
    pairs = set(zip(new_names, old_names))
    reached = [file for name, _ in pairs for file in new.files.get(name, ())]
    if new.rival:
        return not old.files
    return (
        (len(new.exact), len(new.files)) > (len(old.exact), len(old.files))
        and all(new.files.get(name) == old.files[whole] for name, whole in pairs if whole in old.exact)
        and len(set(reached)) == len(reached)
    )


def _settle(files: list[str], names: list[str], source: str, has_label_folders: bool) -> _Settled:
    """Steps 2 to 4."""
    exact, by_stem = _holdings(files, names, has_label_folders)
    if not by_stem:
        return _Settled({}, set())
    counted = exact or by_stem
    folder = max(counted, key=lambda each: (len(counted[each]), len(by_stem[each])))
    if rivals := [other for other in counted if _is_rival(counted[other], counted[folder])]:
        if (pointed_to := _pointed_to([folder, *rivals], source)) is None:
            return _Settled({}, set(), folder, rivals[0])
        folder = pointed_to
    found = _strays(exact) | exact.get(folder, {})
    # A suffix that stands beside photos of the same stem is that of their masks, and so is no photo's stand-in.
    taken = {file for held in found.values() for file in held}
    masks = {_suffix(file) for name in found for file in by_stem[folder].get(name, ()) if file not in taken}
    with_own_suffix = set(found)
    for name, held in (_strays(by_stem) | by_stem[folder]).items():
        if name not in found and (
            others := [file for file in held if file not in taken and _suffix(file) not in masks]
        ):
            found[name] = others
    uses = Counter(file for held in found.values() for file in held)
    for name, held in list(found.items()):
        if any(uses[file] > 1 for file in held) and name not in exact.get(folder, ()):
            del found[name]
    return _Settled(found, with_own_suffix & found.keys(), folder)


def _holdings(files: list[str], names: list[str], has_label_folders: bool) -> tuple[Holdings, Holdings]:
    """With the name's own suffix, and with any. Each file is looked up once for each depth that a name has."""
    by_tail = defaultdict(list)
    for name in dict.fromkeys(names):
        by_tail[stem(name)].append(name)
    depths = sorted({tail.count("/") + 1 for tail in by_tail})
    exact: Holdings = defaultdict(lambda: defaultdict(list))
    by_stem: Holdings = defaultdict(lambda: defaultdict(list))
    for file in files:
        for folder, tail in _cuts(file, depths, has_label_folders):
            for name in by_tail.get(tail, ()):
                by_stem[folder][name].append(file)
                if _suffix(name) == _suffix(file):
                    exact[folder][name].append(file)
    return exact, by_stem


def _cuts(file: str, depths: list[int], has_label_folders: bool) -> Iterator[tuple[str, str]]:
    """Each way to see a file as a folder and a name below it, without the suffix."""
    parts = stem(file).split("/")
    for depth in depths:
        yield "/".join(parts[:-depth]) or "/", "/".join(map(canonical, parts[-depth:]))
        if has_label_folders and depth > 1:  # as day1/xml/0.xml has its photo in day1/img/0.jpg
            folder = "/".join([*parts[: -depth - 1], "*", parts[-2]])
            yield folder, "/".join(map(canonical, [*parts[-depth - 1 : -2], parts[-1]]))


def _suffix(name: str) -> str:
    return name[len(stem(name)) :].lower()


def _are_several(files: list[str]) -> bool:
    """Links to one file are not."""
    return len(files) > 1 and len(set(map(storage.real_path, files))) > 1


def _is_rival(other: dict[str, list[str]], best: dict[str, list[str]]) -> bool:
    if other is best or 2 * len(other) <= len(best):
        return False
    return any(_are_several([held[0], best[name][0]]) for name, held in other.items() if name in best)


def _strays(holdings: Holdings) -> dict[str, list[str]]:
    """Each name's photo in whatever folder, provided that no name occurs twice."""
    anywhere: dict[str, list[str]] = {}
    for held in holdings.values():
        for name, files in held.items():
            if name in anywhere and _are_several([anywhere[name][0], files[0]]):
                return {}
            anywhere.setdefault(name, files)
    return anywhere


def _pointed_to(folders: list[str], source: str) -> str | None:
    """The folder that differs from the others only by words of the source's path, or by a usual name for photos.

    Of several such folders, it is the one that names the source's split.
    """
    parts = {folder: set(folder.lower().split("/")) for folder in folders}
    shared = set.intersection(*parts.values())
    known = (_words(set(source.lower().split("/")) - shared) | _PHOTO_FOLDERS) - LABEL_FOLDERS
    own_words = {folder: _words(own - shared) for folder, own in parts.items()}
    fitting = [folder for folder, words in own_words.items() if words <= known]
    of_the_split = [
        each for each in fitting if any(re.fullmatch(rf"({SPLIT_WORD})\d*", word) for word in own_words[each])
    ]
    chosen = of_the_split or fitting
    return chosen[0] if len(chosen) == 1 else None


def _words(parts: Iterable[str]) -> set[str]:
    return {word for part in parts for word in re.findall(r"[^\W_]+", part)}


def describe_faults(faults: Iterable[PhotoFault]) -> list[str]:
    """A sentence for each cause, which names a few of its files."""
    by_cause = defaultdict(list)
    for fault in faults:
        by_cause[fault.cause].append(fault.file)
    return [f"{len(files):,} {cause}: {some_of(files)}" for cause, files in by_cause.items()]
