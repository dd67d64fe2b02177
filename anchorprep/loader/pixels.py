"""Where a data set's pixels come from: its shards, or a folder of photos. Each is read only when it is wanted."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from anchorprep.annotations import PhotoFault
from anchorprep.arrays import Array, owners, positions
from anchorprep.detector.placement import Size, Window
from anchorprep.errors import InputError
from anchorprep.photos.decode import DeepPhotos, Photo, checked_header, decode_photo, read_photo, require_rgb_model
from anchorprep.photos.find import PhotoSearch, describe_faults, require_images_folder
from anchorprep.photos.resize import paint
from anchorprep.shards.images import decode_image
from anchorprep.shards.manifest import Manifest, Shard
from anchorprep.shards.read import ShardImages


class PixelSource(Protocol):
    def image(self, row: int, stored: Window) -> Array:
        """The network's input, with its padding. `stored` is the window that the row describes."""

    def photo(self, row: int, stored: Window, wanted: Size) -> Array:
        """Without the padding: at the `wanted` size, or else at the stored one if that takes no resampling."""


class InShards:
    def __init__(self, folder: str, shards: list[Shard]) -> None:
        rows = np.array([shard.rows for shard in shards])
        self._shards, self._shard, self._row = (
            [ShardImages(folder, shard) for shard in shards],
            owners(rows),
            positions(rows),
        )

    def image(self, row: int, stored: Window) -> Array:
        return decode_image(self._shards[self._shard[row]][self._row[row]])

    def photo(self, row: int, stored: Window, wanted: Size) -> Array:
        return self.image(row, stored)[stored.area]


class InFolder:
    def __init__(self, folder: str, manifest: Manifest, columns: Mapping[str, Array]) -> None:
        require_images_folder(folder)
        require_rgb_model(manifest.config)
        self._config, self._sizes = manifest.config, np.stack([columns["width"], columns["height"]], axis=1)
        search = PhotoSearch(folder)
        self._paths: list[str | PhotoFault] = []
        for position, source in enumerate(manifest.sources):
            ids, names = (columns[name][columns["source"] == position].tolist() for name in ("image_id", "file_name"))
            # A VOC image's id is the path of its XML file.
            self._paths += search.find(
                names, [each.rpartition("/")[0] for each in ids] if source.format == "voc" else ()
            )
        if faults := describe_faults(path for path in self._paths if isinstance(path, PhotoFault)):
            raise InputError(f"{folder}: lacks some of the photos: {'; '.join(faults)}")
        self._judged_types: set[str] = set()

    def image(self, row: int, stored: Window) -> Array:
        return paint(self.photo(row, stored, stored.size), stored)

    def photo(self, row: int, stored: Window, wanted: Size) -> Array:
        pixels, values = self._decoded(row, wanted)
        if values:  # the first deep photo of a type has the whole set judged, as `encode` would
            deep, is_first = DeepPhotos([values]), values.type not in self._judged_types
            deep.widen(
                [values.type] * is_first, (self._decoded(each, wanted).values for each in range(len(self._paths)))
            )
            deep.require_detail(is_whole_set=is_first)
            self._judged_types.add(values.type)
        return pixels

    def _decoded(self, row: int, size: Size) -> Photo:
        data, name, (width, height) = read_photo(self._paths[row]), str(self._paths[row]), self._sizes[row].tolist()
        return decode_photo(
            data, name, checked_header(data, name, self._config.exif, (width, height)), size, self._config
        )
