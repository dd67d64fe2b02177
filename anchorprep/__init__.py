"""Fit anchors to your boxes and precompute training targets for anchor-based detectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

if TYPE_CHECKING:
    from anchorprep.annotations import Annotations as Annotations
    from anchorprep.api import fit as fit
    from anchorprep.api import save_config as save_config
    from anchorprep.api import score as score
    from anchorprep.api import write_shards as write_shards
    from anchorprep.boxes import box_iou as box_iou
    from anchorprep.check.score import Score as Score
    from anchorprep.clustering.estimator import IoUKMeans as IoUKMeans
    from anchorprep.clustering.kmeans import fit_anchors as fit_anchors
    from anchorprep.config_files import load_config as load_config
    from anchorprep.detector.config import Config as Config
    from anchorprep.errors import InputError as InputError
    from anchorprep.loader.batch import Batch as Batch
    from anchorprep.loader.dataset import ShardDataset as ShardDataset
    from anchorprep.loader.encoder import Encoder as Encoder
    from anchorprep.readers.sources import read as read
    from anchorprep.targets.matchers.greedy import match_anchors as match_anchors
    from anchorprep.targets.result import Targets as Targets

# Each name loads on first use, so that no caller waits for libraries that it does not need.
_MODULES = {
    "Annotations": "annotations",
    "Batch": "loader.batch",
    "Config": "detector.config",
    "Encoder": "loader.encoder",
    "InputError": "errors",
    "IoUKMeans": "clustering.estimator",
    "Score": "check.score",
    "ShardDataset": "loader.dataset",
    "Targets": "targets.result",
    "box_iou": "boxes",
    "fit": "api",
    "fit_anchors": "clustering.kmeans",
    "load_config": "config_files",
    "match_anchors": "targets.matchers.greedy",
    "read": "readers.sources",
    "save_config": "api",
    "score": "api",
    "write_shards": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'anchorprep' has no attribute {name!r}")
    return getattr(import_module(f"anchorprep.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
