"""Arrays of NumPy, JAX and PyTorch. The checker works in NumPy, and converts at each call."""

import sys
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real

Library: TypeAlias = Literal["numpy", "jax", "torch"]

EPS = float(np.finfo(float).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)


def library_of(value: object) -> Library:
    """The library that an array belongs to. This never imports PyTorch."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return "torch"
    return "jax" if isinstance(value, jax.Array) else "numpy"


def to_numpy(value: Any) -> Any:
    """An array of JAX or PyTorch as NumPy's, with its dtype. Anything else stays as it is."""
    if library_of(value) != "torch":
        return np.asarray(value) if isinstance(value, jax.Array) else value
    tensor = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
    if tensor.dtype == sys.modules["torch"].bfloat16:
        return tensor.float().numpy().astype(jnp.bfloat16)
    return tensor.numpy()


def as_numbers(value: Any, name: str) -> np.ndarray:
    """A real or complex NumPy array, or an `InputError` that says what else `value` holds."""
    value = to_numpy(value)
    try:
        is_complex = np.iscomplexobj(value)
    except ValueError:  # A ragged list, which `as_real` describes.
        is_complex = False
    return np.asarray(value if is_complex else as_real(value, name))


def from_numpy(array: np.ndarray, library: Library, like: Any = None) -> Any:
    """An array in `library`. A tensor gets the device and `requires_grad` of `like`."""
    if library == "numpy" or array.dtype.kind in "OSUTmM":
        return array if array.ndim else array[()]
    if library == "jax":
        return jax.device_put(array)
    torch = sys.modules["torch"]
    if array.dtype == jnp.bfloat16:
        tensor = torch.from_numpy(array.astype(np.float32)).bfloat16()
    else:
        tensor = torch.from_numpy(array)
    if library_of(like) == "torch":
        return tensor.to(like.device).requires_grad_(like.requires_grad)
    return tensor


def with_labels(array: np.ndarray, like: Any) -> Any:
    """The array as a pandas series or frame with the labels of `like`, if that is one."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(like, pandas.Series):
        return pandas.Series(array, like.index, name=like.name)
    if pandas and isinstance(like, pandas.DataFrame):
        return pandas.DataFrame(array, like.index, like.columns)
    return array


def is_inexact(dtype: Any) -> bool:
    """Whether a dtype is real or complex floating point."""
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def precision(values: Any) -> float:
    """The machine epsilon of the coarsest floating-point array in a pytree."""
    eps = EPS
    for value in jax.tree.leaves(values):
        if library_of(value) == "torch":
            if value.is_floating_point() or value.is_complex():
                eps = max(eps, sys.modules["torch"].finfo(value.dtype).eps)
        elif isinstance(dtype := getattr(value, "dtype", None), np.dtype) and is_inexact(dtype):
            eps = max(eps, float(jnp.finfo(dtype).eps))
    return eps
