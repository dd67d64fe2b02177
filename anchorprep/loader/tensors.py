"""Arrays as PyTorch tensors. PyTorch is imported only by those who ask for them."""

import sys
from typing import Any

import numpy as np

from anchorprep.arrays import Array
from anchorprep.targets.result import Targets


def as_tensor(values: Any, device: Any, non_blocking: bool = False) -> Any:
    """Integers become int64, as PyTorch indexes with those. Pixels stay uint8, and text stays as it is."""
    import torch

    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        values = torch.from_numpy(
            np.require(values, np.int64 if values.dtype.kind == "i" else values.dtype, ["C", "W"])
        )
    return values.to(device, non_blocking=non_blocking) if isinstance(values, torch.Tensor) else values


class TensorTargets:
    """`Targets` whose arrays are tensors on a device. Each is sent there when it is first used."""

    def __init__(self, arrays: Targets, device: Any) -> None:
        self.arrays, self.device = arrays, device

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("arrays", "device"):  # pickle asks before there are any
            raise AttributeError(name)
        setattr(self, name, tensor := as_tensor(getattr(self.arrays, name), self.device))
        return tensor


def arrays_of(targets: Targets | TensorTargets) -> Targets:
    return targets.arrays if isinstance(targets, TensorTargets) else targets


def like(targets: Targets | TensorTargets, values: Array) -> Any:
    """Values that were worked out from these targets, as the same kind of array."""
    return as_tensor(values, targets.device) if isinstance(targets, TensorTargets) else values


def dataloader_worker() -> Any:
    """PyTorch's description of this process, if it is a DataLoader's worker."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data else None
