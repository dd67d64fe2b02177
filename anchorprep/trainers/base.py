"""What each trainer's module provides."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from anchorprep import limits
from anchorprep.detector.config import Config
from anchorprep.detector.placement import Resize, Resizing
from anchorprep.errors import InputError, MissingOption
from anchorprep.runtime import storage

KEEPING_PROPORTIONS: tuple[Resize, ...] = ("letterbox", "pad")  # these two give boxes the same shapes


class Paste(NamedTuple):
    text: str
    units: str | None  # "pixels", "cells" of each anchor's own level, or None if the user did not say


class Trainer(NamedTuple):
    name: str
    export: Callable[[Config], str]  # raises InputError for anchors that it cannot express
    sign: str | None = None  # a regular expression that marks a paste as being in this trainer's syntax
    read_paste: Callable[[Config, Paste], Config] | None = None
    whole_pixels_only: bool = False
    # Python that builds the model, if checkpoints lack the anchors
    builder: Callable[[Config], str | None] | None = None


class Needs(NamedTuple):
    """What a data set asks of a model file."""

    classes: int | None  # None: the source does not declare them
    most_boxes: int  # in one image


class ModelFile(ABC):
    """A trainer's own description of a detector. It is parsed, and never run."""

    suffixes: tuple[str, ...]
    trainer: str  # whose rules the config has
    config: Config
    class_count: int | None
    warnings: Sequence[str] = ()  # what the trainer would stop at, and `rewritten` mends
    has_anchors: bool = True  # if not, the config holds placeholders
    states_size: bool = True  # if not, the config has the trainer's usual one

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.text = data.decode(errors="surrogateescape")  # comments keep their bytes, in any encoding

    def require_input(self, resizing: Resizing) -> None:
        """Only the anchors are written back, so they must be fitted for the input that the file gives its trainer."""
        own = self.config.resizing
        is_same_mode = resizing.mode == own.mode or {resizing.mode, own.mode} <= {*KEEPING_PROPORTIONS}
        if not is_same_mode or (self.states_size and resizing.size != own.size):
            raise self.fault(
                f"trains at {own if self.states_size else own.mode}, so anchors for {resizing} would not suit it; "
                "change the file instead of passing --size or --resize, or write --format anchorprep"
            )

    def rewritten(self, config: Config, needs: Needs) -> tuple[bytes, list[str]]:
        """The file with the config's anchors, fit to train on the data; and what changed beside the anchors."""
        has_new_anchors = (config.anchors, config.levels) != (self.config.anchors, self.config.levels)
        text, changes = self._edited(config if has_new_anchors else None, needs)
        return text.encode(errors="surrogateescape"), changes

    @abstractmethod
    def _edited(self, config: Config | None, needs: Needs) -> tuple[str, list[str]]:
        """Without a config, the anchors stay as they are written."""

    def has_copy_at(self, path: str) -> bool:
        """Whether that file is this one, but for what `rewritten` sets and for blank space."""
        other = storage.read_bytes(path, limits.YAML_FILE_BYTES).decode(errors="surrogateescape")
        return self._unwritten(other).split() == self._unwritten(self.text).split()

    @abstractmethod
    def _unwritten(self, text: str) -> str:
        """Any text, less the values that `rewritten` sets."""

    @abstractmethod
    def training_command(self, config: Config, sources: list[str], file: str) -> str:
        """The shell line that trains with the rewritten `file`, whose name is quoted already."""

    def data_warnings(self, needs: Needs) -> Iterable[str]:
        """What the data asks for, and no change to the file can give."""
        return ()

    def require_rewritable(self) -> None:  # noqa: B027
        """Raise if `rewritten` would leave an old value in force."""

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def settled_strides(self, likely: list[float], given: tuple[int, ...] | None, hidden_by: str | None) -> list[int]:
        """The heads' strides in the file's order. `hidden_by` names the layer that leaves them in doubt."""
        if given is not None and len(given) != len(likely):
            raise self.fault(f"has {len(likely)} heads, but --strides gives {len(given)}")
        strides = [int(stride) for stride in given or likely if stride >= 1 and stride % 1 == 0]
        if given is None and (hidden_by or len(strides) < len(likely)):
            raise MissingOption(
                f"{self.path}: cannot tell the heads' strides past {hidden_by or 'its layers'}. Check that "
                "they are, in the file's order",
                ["--strides", ",".join(map(str, _plausible(likely)))],
            )
        if len(set(strides)) < len(strides):
            raise self.fault(f"two heads have one stride ({strides}), which anchorprep cannot model; see --strides")
        return strides


def _plausible(strides: list[float]) -> list[int]:
    """These, if they double up to 32 or more as a detector's do. Otherwise 8, 16, 32 and so on, in their order."""
    levels = np.argsort(np.argsort(strides, kind="stable"))
    doubles = max(strides) >= 32 and np.array_equal(strides, min(strides) * 2**levels)
    return [int(stride) for stride in (strides if doubles else 8 * 2**levels)]


def require_resize(config: Config, trainer: str, modes: tuple[Resize, ...]) -> None:
    """Fitted anchors suit the boxes as one resize mode shapes them, and would be wrong under another."""
    if config.fitted and config.resize not in modes:
        size = " --size 1333x800" if modes[0] == "shortest" else ""
        raise InputError(
            f"these anchors were fitted with resize {config.resize}, but {trainer} uses {modes[0]}, which shapes the "
            f"boxes differently; refit with `anchorprep kmeans SOURCE -c CONFIG --resize {modes[0]}{size}`"
        )


def yolov5_options(config: Config, model_file: str, data: str = "DATA.yaml", weights: str = "WEIGHTS.pt") -> str:
    """Without these, the trainer takes its own sample data, weights, anchors and size."""
    return f"--data {data} --cfg {model_file} --weights {weights} --noautoanchor --img {max(config.resizing.size)}"


def data_file(sources: list[str], suffixes: tuple[str, ...]) -> str:
    """For a shell: the source, if it is the trainer's own description of the data, or else a stand-in."""
    return shlex.quote(sources[0]) if sources[0].lower().endswith(suffixes) else f"DATA{suffixes[0]}"
