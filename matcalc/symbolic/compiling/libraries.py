"""How NumPy, JAX and PyTorch spell each step. A function's own spelling is in its table entry.

| In a template | Stands for |
|---|---|
| {xp} | The array module |
| {0}, {1}, {args} | An operand, or all of them |
| {others}, {rest} | The operands from {1}, or from {2} |
| {atom} | The first operand, in brackets if it needs them |
| {arrays} | All operands, with Python numbers made arrays |
| {shape}, {size} | The result's shape, and its first size |
| {detail}, {detail_or_0} | The step's own datum, such as an axis |
| {axis}, {axes} | An axis as an optional keyword, or with all axes spelled out for None |
| {like} | Keywords that pass on the working dtype and device |
"""

from typing import NamedTuple

from matcalc.errors import InputError


class Library(NamedTuple):
    name: str
    module: str
    imports: str
    working_type: str
    """A helper that gives the keywords for {like}, from the arguments.

    Without one, the arguments must be floating-point arrays already, and {like} is float64.
    """
    templates: dict[str, str]


_SHARED = {
    "array": "{xp}.asarray({0}{like})",
    "identity": "{xp}.eye({size}{like})",
    "diagonal": "{xp}.diagonal({0})",
    "diagonal_matrix": "{xp}.diag({0})",
    "diagonal_result": "{xp}.diag({0})",
    "sum": "{xp}.sum({0}{axis})",
    "einsum": '{xp}.einsum("{detail}", {args})',
    "permute": "{xp}.transpose({0}, {detail})",
    "reshape": "{xp}.reshape({0}, {shape})",
    "concatenate": "{xp}.concatenate([{args}], {detail})",
    "broadcast": "({xp}.zeros({shape}{like}) + {0})",
    "lu_solve_transposed": "{xp}.linalg.solve({atom}.T, {1})",
    "inv": "{xp}.linalg.inv({0})",
    # A lower triangular matrix needs no factorisation: these steps solve with it directly.
    "triangle": "{0}",
    "triangle_solve": "{xp}.linalg.solve({0}, {1})",
    "triangle_solve_transposed": "{xp}.linalg.solve({atom}.T, {1})",
    "triangle_inverse": "{xp}.linalg.inv({0})",
    "triangle_logdet": "{xp}.sum({xp}.log({xp}.abs({xp}.diagonal({0}))))",
    "forward": "{0}.forward({others})",
    "backward": "{0}.backward({others})",
}
# NumPy has no reusable factorisations, so by default the "factors" are the matrix itself.
for _factors in ("lu", "cholesky"):
    _SHARED |= {
        _factors: "{0}",
        f"{_factors}_solve": "{xp}.linalg.solve({0}, {1})",
        f"{_factors}_inverse": "{xp}.linalg.inv({0})",
        f"{_factors}_logdet": "{xp}.linalg.slogdet({0})[1]",
    }

_NUMPY = Library(
    "numpy",
    "np",
    "import numpy as np",
    """
def _working_type(*values):
    arrays = [x if type(x) in (int, float) else np.asarray(x) for x in values]
    return {"dtype": np.result_type(*arrays, 1.0)}""",
    _SHARED
    | {
        "einsum": 'np.einsum("{detail}", {args}, optimize=True)',
        "forward": "np.tensordot({0}({rest}), {1}, np.ndim({1}))",
        "backward": "np.tensordot({1}, {0}({rest}), np.ndim({1}))",
    },
)

_TRIANGULAR = "jax.scipy.linalg.solve_triangular({0}, %s, lower=True)"
_JAX = Library(
    "jax",
    "jnp",
    "import jax\nimport jax.numpy as jnp",
    """
def _working_type(*values):
    return {"dtype": jnp.result_type(*values, 1.0)}""",
    _SHARED
    | {
        "diagonal_result": "jnp.zeros({shape}{like}).at[jnp.diag_indices({size})].set({0})",
        "barrier": "jax.lax.optimization_barrier({arrays})",
        "lu": "jax.scipy.linalg.lu_factor({0})",
        "lu_solve": "jax.scipy.linalg.lu_solve({0}, {1})",
        "lu_solve_transposed": "jax.scipy.linalg.lu_solve({0}, {1}, trans=1)",
        "lu_inverse": "jax.scipy.linalg.lu_solve({0}, jnp.eye({size}{like}))",
        "lu_logdet": "jnp.sum(jnp.log(jnp.abs(jnp.diagonal({atom}[0]))))",
        "triangle_solve": _TRIANGULAR % "{1}",
        "triangle_solve_transposed": _TRIANGULAR % "{1}, trans=1",
        "triangle_inverse": _TRIANGULAR % "jnp.eye({size}{like})",
        "cholesky": "jnp.linalg.cholesky({0})",
        "cholesky_solve": "jax.scipy.linalg.cho_solve(({0}, True), {1})",
        "cholesky_inverse": "jax.scipy.linalg.cho_solve(({0}, True), jnp.eye({size}{like}))",
        "cholesky_logdet": "jnp.sum(2 * jnp.log(jnp.diagonal({0})))",
    },
)

_TORCH = Library(
    "torch",
    "torch",
    "import torch",
    """
def _working_type(*values):
    tensors = [x for x in values if torch.is_tensor(x)]
    floats = [x.dtype for x in tensors if x.is_floating_point()]
    dtype = max(floats, key=lambda dtype: dtype.itemsize, default=torch.float64)
    return {"dtype": dtype, "device": max(tensors, key=torch.numel).device if tensors else None}""",
    _SHARED | {"array": "torch.as_tensor({0}{like})", "permute": "torch.permute({0}, {detail})"},
)

LIBRARIES = {library.name: library for library in (_NUMPY, _JAX, _TORCH)}


def library_named(name: str) -> Library:
    """The library that a user asks for."""
    if name not in LIBRARIES:
        raise InputError(f"Code is written for {', '.join(LIBRARIES)}; not for {name!r}.")
    return LIBRARIES[name]
