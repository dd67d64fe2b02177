"""Check what a Python caller passes, so that a mistake raises InputError instead of giving a wrong result."""

from collections.abc import Collection
from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from anchorprep.arrays import Array, Floats, Indices, Mask
from anchorprep.errors import InputError


def as_numbers(values: Any, name: str) -> Array:
    """Any array, list or PyTorch tensor of real numbers or flags, on any device and with or without gradients."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16
            values = values.float()
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers, not {array.dtype}")
    return array


def as_floats(values: Any, name: str) -> Any:
    """A tensor or a JAX array stays one, with its gradient and in at least single precision. All else is float32."""
    if hasattr(values, "detach"):
        return values if values.is_floating_point() and values.element_size() >= 4 else values.float()
    if hasattr(values, "__array_namespace__") and not isinstance(values, np.ndarray | np.generic):  # JAX's
        return values.astype(np.promote_types(values.dtype, np.float32))
    return as_numbers(values, name).astype(np.float32, copy=False)


def as_rows(values: Any, columns: int, name: str) -> Floats:
    """An (N, columns) float array; float32 stays float32."""
    rows = as_numbers(values, name)
    rows = rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)
    if rows.shape == (0,):
        return rows.reshape(0, columns)
    if rows.ndim != 2 or rows.shape[1] != columns:
        raise InputError(f"{name} must have shape (N, {columns}), not {rows.shape}")
    return rows


def as_indices(values: Any, name: str, low: int, stop: int) -> Indices:
    """Whole numbers from `low` up to `stop`. 3.0 is one; a mask is not."""
    array = as_numbers(values, name)
    if array.dtype == bool and array.size:
        raise InputError(f"{name} must be whole numbers, not a mask; numpy.flatnonzero turns a mask into indices")
    is_valid = (array >= low) & (array < stop)
    if array.dtype.kind == "f":
        is_valid &= array == np.floor(array)
    if not is_valid.all():
        raise InputError(f"{name} must be whole numbers from {low:,} to {stop - 1:,}, not {array[~is_valid][0]}")
    return array.astype(np.int64, copy=False)


def as_flags(values: Any, name: str) -> Mask:
    array = as_numbers(values, name)
    if array.dtype != bool and not ((array == 0) | (array == 1)).all():
        raise InputError(f"{name} must be true or false for each box")
    return array.astype(bool, copy=False)


def whole_number(value: Any, name: str, low: int = 0, high: int = 2**63 - 1) -> int:
    with suppress(TypeError):
        if not isinstance(value, bool) and low <= index(value) <= high:
            return index(value)
    upper_end = f" to {high:,}" if high < 2**63 - 1 else ""
    raise InputError(f"{name} must be a whole number from {low}{upper_end}, not {value!r}")


def fraction(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not 0 <= value <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {value!r}")
    return float(value)


def require_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
