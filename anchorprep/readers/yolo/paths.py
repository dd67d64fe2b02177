"""The one rule for a path within a data YAML, a .data file or a list of images.

It is tried as written: from the file's folder, that folder's parent, and the working folder. Failing that, it was
written on another machine, and is found by its longest tail that exists in one of those.
"""

import posixpath
from collections.abc import Callable, Iterator

from anchorprep.runtime import storage


class PathFinder:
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
