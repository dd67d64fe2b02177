"""Where a data set's pixels come from: its shards, or a folder of photos. Each image is read only when it is wanted."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from anchorprep.arrays import Array, owners
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Window
from anchorprep.errors import InputError
from anchorprep.names import some_of
from anchorprep.photos.decode import checked_header, decode_photo, read_photo
from anchorprep.photos.find import PhotoSearch, require_images_folder
from anchorprep.photos.resize import paint
from anchorprep.runtime import storage
from anchorprep.shards.images import decode_image
from anchorprep.shards.manifest import Shard
from anchorprep.shards.read import image_spans, read_image


class PixelSource(Protocol):
    def load(self, row: int, stored: Window, wanted: Window, is_mirrored: bool = False) -> Array:
        """The input with this image in the `wanted` window. `stored` is the one that its row describes.

        The whole input is mirrored, padding and all.
        """


class InShards:
    def __init__(self, folder: str, shards: list[Shard]) -> None:
        self._paths = [storage.join(folder, shard.file) for shard in shards]
        self._shard = owners(np.array([shard.rows for shard in shards]))
        self._spans = np.concatenate([image_spans(folder, shard) for shard in shards])

    def load(self, row: int, stored: Window, wanted: Window, is_mirrored: bool = False) -> Array:
        data = read_image(self._paths[self._shard[row]], *self._spans[row].tolist())
        if wanted == stored:
            return _seen(decode_image(data), is_mirrored)
        return _seen(paint(decode_image(data)[stored.area], wanted), is_mirrored)


class InFolder:
    def __init__(self, folder: str, columns: Mapping[str, Array], config: Config) -> None:
        self._config = config
        require_images_folder(folder)
        self._names, self._sizes = columns["file_name"], np.stack([columns["width"], columns["height"]], axis=1)
        self._paths = PhotoSearch(folder).find(self._names.tolist())
        if missing := [name for name, path in zip(self._names, self._paths) if not isinstance(path, str)]:
            raise InputError(f"{folder}: has no photo, or several, for {some_of(missing)}")

    def load(self, row: int, stored: Window, wanted: Window, is_mirrored: bool = False) -> Array:
        name, (width, height) = self._names[row], self._sizes[row].tolist()
        data = read_photo(self._paths[row])
        photo = decode_photo(
            data, name, checked_header(data, name, self._config.exif, (width, height)), wanted.size, self._config
        )
        return _seen(paint(photo.pixels, wanted), is_mirrored)


def _seen(pixels: Array, is_mirrored: bool) -> Array:
    return pixels[:, ::-1] if is_mirrored else pixels
