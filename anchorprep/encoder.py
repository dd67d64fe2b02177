"""The public `Encoder`. That of `targets` reads no files, so this one adds the loading of its config."""

from anchorprep.targets import encoder
from anchorprep.trainers.loading import ConfigLike, load_config


class Encoder(encoder.Encoder):
    """Assigns boxes to slots as the config's trainer does. `config` is anything that `-c` takes, or a `Config`."""

    def __init__(self, config: ConfigLike, *, rescue: bool | None = None, rescue_iou: float | None = None) -> None:
        super().__init__(load_config(config), rescue=rescue, rescue_iou=rescue_iou)
