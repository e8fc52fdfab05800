"""How NumPy, JAX and PyTorch spell each step.

In a template, {0} and {1} are operands, and {atom} is the first in brackets if it needs them. {xp}
is the array module; {shape}, {size} and {last} are the result's shape and its first and last
size; {detail}, {axis} and {all} spell the step's own datum; {like} passes on the dtype.
"""

from typing import NamedTuple

from matcalc.symbolic.functions import FUNCTIONS


class Library(NamedTuple):
    module: str
    imports: str
    like: str  # The definition of `{like}`, from the argument {0}.
    templates: dict[str, str]
    helpers: dict[str, str]  # Local functions that the templates of some steps call.


_SHARED = {
    "delta": "{xp}.eye({size}{like})",
    "diagonal": "{xp}.diagonal({0})",
    "sum": "{xp}.sum({0}{axis})",
    "einsum": '{xp}.einsum("{detail}", {args})',
    "permute": "{xp}.transpose({0}, {detail})",
    "reshape": "{xp}.reshape({0}, {shape})",
    "broadcast": "{xp}.zeros({shape}{like}) + {0}",
    "stacking": "{xp}.eye({size}{like}).reshape({size}, {last}, -1).swapaxes(1, 2)",
    "pow": "{xp}.pow({0}, {1})",
    "lu": "{0}",
    "solve": "{xp}.linalg.solve({0}, {1})",
    "solve_transposed": "{xp}.linalg.solve({atom}.T, {1})",
    "inv": "{xp}.linalg.inv({0})",
    "det": "{xp}.linalg.det({0})",
    "detsign": "{xp}.linalg.slogdet({0})[0]",
    "logdet": "{xp}.linalg.slogdet({0})[1]",
    "adjugate": "adjugate({0})",
}
_SHARED |= {"cholesky": "{0}"} | {f"{op}_spd": _SHARED[op] for op in ("solve", "inv", "logdet")}

_ADJUGATE = '''\
def adjugate(M):
    """det(M) * inv(M), also where M is singular."""
    U, s, Vt = {xp}.linalg.svd(M)
    others = {xp}.prod({xp}.where({xp}.diag({xp}.ones_like(s)) > 0, 1, s), 1)
    return {xp}.linalg.det(U @ Vt) * (Vt.T * others) @ U.T'''

_NUMPY_HELPERS = {
    "adjugate": _ADJUGATE,
    "sigmoid": """\
def sigmoid(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))""",
    "softmax": """\
def softmax(z, axis):
    weights = np.exp(z - np.max(z, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)""",
}

# The SVD is slow and has no gradient at repeated singular values, so it is the last resort.
_JAX_ADJUGATE = (
    _ADJUGATE.replace("def adjugate", "def singular_adjugate")
    + """

def adjugate(M):
    product = jnp.linalg.det(M) * jnp.linalg.inv(M)
    regular = jnp.all(jnp.isfinite(product)) & jnp.any(product != 0)
    stand_in = jnp.diag(jnp.arange(1, M.shape[0] + 1, dtype=product.dtype))
    M = jnp.where(regular, stand_in, M)
    return jax.lax.cond(regular, lambda _: product, singular_adjugate, M)"""
)


def _templates(library: str, **own: str) -> dict[str, str]:
    functions = {
        name: function.source.get(library, f"{{xp}}.{name}({{args}})")
        for name, function in FUNCTIONS.items()
    }
    return functions | _SHARED | own


LIBRARIES = {
    "numpy": Library(
        "np",
        "import numpy as np",
        "",
        _templates("numpy", array="{0}", pow="np.float_power({0}, {1})"),
        _NUMPY_HELPERS,
    ),
    "jax": Library(
        "jnp",
        "import jax\nimport jax.numpy as jnp",
        '{{"dtype": jnp.result_type({0}, 1.0)}}',
        _templates(
            "jax",
            array="jnp.asarray({0}{like})",
            lu="jax.scipy.linalg.lu_factor({0})",
            solve="jax.scipy.linalg.lu_solve({0}, {1})",
            solve_transposed="jax.scipy.linalg.lu_solve({0}, {1}, trans=1)",
            inv="jax.scipy.linalg.lu_solve({0}, jnp.eye({size}{like}))",
            logdet="jnp.sum(jnp.log(jnp.abs(jnp.diagonal({atom}[0]))))",
            cholesky="jnp.linalg.cholesky({0})",
            solve_spd="jax.scipy.linalg.cho_solve(({0}, True), {1})",
            inv_spd="jax.scipy.linalg.cho_solve(({0}, True), jnp.eye({size}{like}))",
            logdet_spd="jnp.sum(2 * jnp.log(jnp.diagonal({0})))",
        ),
        {"adjugate": _JAX_ADJUGATE},
    ),
    "torch": Library(
        "torch",
        "import torch",
        '{{"dtype": {0}.dtype, "device": {0}.device}}',
        _templates(
            "torch",
            array="torch.as_tensor({0}{like})",
            permute="torch.permute({0}, {detail})",
            kron="torch.kron({atom}.contiguous(), ({1}).contiguous())",
        ),
        {"adjugate": _ADJUGATE},
    ),
}
