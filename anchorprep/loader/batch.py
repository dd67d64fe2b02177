"""A batch: images of one size, and targets that lie on them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import asdict

from anchorprep.arguments import as_rows, whole_number
from anchorprep.arrays import Array, Floats, Indices, Integers, offsets_of, texts
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Size
from anchorprep.errors import InputError
from anchorprep.loader.encoder import Encoder
from anchorprep.loader.tensors import TensorTargets, arrays_of, as_tensor, dataloader_worker, like
from anchorprep.photos.decode import (
    DeepPhotos,
    checked_header,
    decode_photo,
    photo_from_memory,
    read_photo,
    require_rgb_model,
)
from anchorprep.photos.resize import paint, size_of, stacked
from anchorprep.shards.content import Images
from anchorprep.targets.result import Status, Targets


@dataclass(eq=False)
class Batch:
    """Its arrays are NumPy's, or PyTorch's after `to` or `pin_memory`."""

    index: Any  # (images,) rows of the data set
    images: dict[str, Any]  # the shard's image columns, for this batch's size
    box_id: Any  # one for each of the targets' boxes; −1 after `augment`
    targets: Any  # Targets
    pixels: Any  # (images, height, width, 3) uint8; None if the data set has no photos
    encoder: Encoder  # at this batch's size
    is_augmented: bool = False  # its geometry was changed at random

    @staticmethod
    def of(
        index: Indices,
        images: Images,
        box_id: Integers,
        targets: Targets,
        pixels: Array | None,
        encoder: Encoder,
        is_augmented: bool = False,
    ) -> "Batch":
        """Smaller images are padded. As the anchors of coarse levels move with the padding, all are assigned afresh."""
        size = targets.inputs.largest if len(index) else encoder.size
        if len(targets.inputs.distinct) > 1:
            targets = encoder.assign_again(targets, size)
        columns = asdict(images) | {"input_width": targets.input_width, "input_height": targets.input_height}
        return Batch(index, columns, box_id, targets, pixels, encoder.at(size), is_augmented)

    @property
    def size(self) -> Size:
        """The width and height of the input."""
        return self.encoder.size

    @property
    def boxes(self) -> list[Any]:
        """For each image, (n, 4) xyxy in input pixels, without the ignored boxes."""
        return self._per_image(arrays_of(self.targets).box_xyxy)

    @property
    def classes(self) -> list[Any]:
        """For each image, the (n,) classes of its `boxes`."""
        return self._per_image(arrays_of(self.targets).box_class.astype(np.int64))

    def _per_image(self, column: Array) -> list[Any]:
        targets = arrays_of(self.targets)
        rows = np.flatnonzero(targets.box_code < Status.IGNORED)
        values, offsets = like(self.targets, column[rows]), rows.searchsorted(offsets_of(targets.box_count))
        return [values[start:stop] for start, stop in pairwise(offsets.tolist())]

    def to_source(self, boxes: Any, image: int) -> Floats:
        """(n, 4) xyxy on one image of this batch → a NumPy array in its photo's pixels, clipped to the photo."""
        if self.is_augmented:
            raise InputError(
                "this batch was flipped, moved or augmented at random, so its boxes have no way back; predict on "
                "batches without those options"
            )
        image = whole_number(image, "the image's position", 0, len(self.index) - 1)
        scale, pad, size = (
            [float(self.images[name][image]) for name in names] * 2
            for names in (("scale_x", "scale_y"), ("pad_x", "pad_y"), ("width", "height"))
        )
        in_source: Floats = ((as_rows(boxes, 4, "boxes") - np.array(pad)) / scale).clip(0, size)
        return in_source

    def to(self, device: Any, non_blocking: bool = False) -> "Batch":
        """The batch with its arrays as PyTorch tensors on this device."""
        return replace(
            self,
            index=as_tensor(self.index, device),
            images={name: as_tensor(column, device) for name, column in self.images.items()},
            box_id=as_tensor(self.box_id, device),
            targets=TensorTargets(arrays_of(self.targets), device),
            pixels=as_tensor(self.pixels, device, non_blocking),
        )

    def pin_memory(self) -> "Batch":
        """As tensors, with the pixels in page-locked memory. A DataLoader calls this for `pin_memory=True`."""
        batch = self.to("cpu")
        return batch if batch.pixels is None else replace(batch, pixels=batch.pixels.pin_memory())

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        """A DataLoader's worker hands over a tensor in shared memory, where an array would go through a pipe."""
        is_shared = isinstance(self.pixels, np.ndarray) and dataloader_worker() is not None
        return vars(self) | ({"pixels": as_tensor(self.pixels, "cpu")} if is_shared else {}), is_shared

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        fields, is_shared = state
        vars(self).update(fields | ({"pixels": fields["pixels"].numpy()} if is_shared else {}))


def prepared(encoder: Encoder, photos: Any) -> Batch:
    """What `Encoder.prepare` gives."""
    config = encoder.config
    require_rgb_model(config)
    is_one_photo = isinstance(photos, str) or (isinstance(photos, np.ndarray) and photos.ndim != 4)
    if is_one_photo or not isinstance(photos, Iterable) or not (photos := list(photos)):
        raise InputError("`photos` must be a list of paths, PIL images or arrays; for one photo, pass [photo]")
    sizes, pixels = zip(*(_prepared_photo(photo, config) for photo in photos))
    width, height = np.array(sizes, np.int32).T
    placement, batch_pixels, index = config.resizing.place(width, height), stacked(pixels), np.arange(len(photos))
    names = texts([os.fspath(photo) if isinstance(photo, str | os.PathLike) else "" for photo in photos])
    images = Images(texts(list(map(str, index))), names, 0 * index, width, height, *placement.scale, *placement.pad)
    targets = encoder.encode([[]] * len(photos), size=size_of(batch_pixels[0]))
    return Batch.of(index, images, np.zeros(0, np.int64), targets, batch_pixels, encoder)


def _prepared_photo(photo: Any, config: Config) -> tuple[Size, Array]:
    """Its own size, and the network's input."""
    if isinstance(photo, str | os.PathLike):
        data = read_photo(path := os.fspath(photo))
        header = checked_header(data, path, config.exif)
        size = header.size(config.exif)
        pixels, values = decode_photo(data, path, header, config.resizing.window(size).size, config)
    else:
        pixels, values = photo_from_memory(photo, config)
        size, pixels = size_of(pixels), np.atleast_3d(pixels)
        if pixels.shape[2] not in (1, 3):
            raise InputError(f"a photo must be grey or RGB, and not have {pixels.shape[2]} channels")
        pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
    DeepPhotos([values]).require_detail(is_whole_set=False)
    return size, paint(pixels, config.resizing.window(size))
