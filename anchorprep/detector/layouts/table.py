"""The layouts that a config's `priors` can name."""

from importlib import import_module

from anchorprep.arrays import Shapes
from anchorprep.detector.config import Config
from anchorprep.detector.layouts.base import Layout

# `priors` → the class in the module of that name
LAYOUTS = {
    "yolo": "Yolo",
    "atss": "Atss",
    "retinanet": "RetinaNet",
    "efficientdet": "EfficientDet",
    "ssd": "Ssd",
    "ssdlite": "SsdLite",
    "tinyssd": "TinySsd",
}


def layout_of(config: Config) -> Layout:
    kind: type[Layout] = getattr(import_module(f"{__package__}.{config.priors}"), LAYOUTS[config.priors])
    return kind(config)


def anchor_shapes(config: Config) -> Shapes:
    """(2, K) in input pixels, finest level first."""
    return layout_of(config).shapes(config.resizing.usual_input)
