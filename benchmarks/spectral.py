"""Time the derivatives of spectral functions beside JAX's: `python -m benchmarks.spectral`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import expm

import matcalc as mc
from benchmarks.timing import duration, print_table, race, relative_error

N = 100
KINDS = {"S": "spd(n)", "E": "symmetric(n)", "A": "matrix(n,n)", "G": "matrix(n,n)"}


def by_eigenvectors(h: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """tr(G*h(S)), as JAX users write it. Its derivative is NaN at equal eigenvalues."""

    def trace(S: Any, G: Any) -> Any:
        values, vectors = jnp.linalg.eigh(S)
        return jnp.sum(G.T * ((vectors * h(values)) @ vectors.T))

    return trace


def shifted(w: Any, S: Any) -> Any:
    return jnp.linalg.eigvalsh(S + jnp.diag(w))


def logm_hvp(S: Any, G: Any, E: Any) -> Any:
    return jax.jvp(lambda S: jax.grad(by_eigenvectors(jnp.log))(S, G), (S,), (E,))[1]


# The derivative, the formula, its arguments with the variable first, and JAX's derivative.
CASES = [
    ("hessian", "lambda_max(S + diag(w))", "wS", jax.hessian(lambda w, S: shifted(w, S)[-1])),
    (
        "hessian",
        "sigma_max(A + diag(w))",
        "wA",
        jax.hessian(lambda w, A: jnp.linalg.svdvals(A + jnp.diag(w))[0]),
    ),
    (
        "hessian",
        "tr(expm(S + diag(w)))",
        "wS",
        jax.hessian(lambda w, S: jnp.exp(shifted(w, S)).sum()),
    ),
    ("grad", "tr(G*sqrtm(S))", "SG", jax.grad(by_eigenvectors(jnp.sqrt))),
    ("grad", "nuclear_norm(A)", "A", jax.grad(lambda A: jnp.linalg.svdvals(A).sum())),
    ("grad", "tr(expm(A .* A))", "A", jax.grad(lambda A: jnp.trace(expm(A * A)))),
    ("grad", "tr(G*expm(A))", "AG", jax.grad(lambda A, G: jnp.sum(G.T * expm(A)))),
    ("hvp", "tr(G*logm(S))", "SGE", logm_hvp),
]


def row(operation: str, text: str, names: str, peer: Callable[..., Any], data: dict) -> list[str]:
    values = {name: data[name] for name in names}
    formula = mc.parse(text, **{name: KINDS[name] for name in names if name in KINDS})
    derivative = getattr(mc, operation)(formula, names[0], *names[2:])
    ours, theirs = jax.jit(lambda values: derivative(**values)), jax.jit(peer)
    timings = race({"ours": lambda: ours(values), "theirs": lambda: theirs(*values.values())}, 9)
    mine, other = timings.values()
    return [
        f"`{operation}` of `{text}`",
        duration(mine.warm),
        duration(other.warm),
        f"{other.warm / mine.warm:.2g}×",
        f"{relative_error(mine.result, other.result):.0e}",
    ]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    A, B, G = jnp.asarray(rng.normal(size=(3, N, N)) / N**0.5)
    data = {"A": A, "G": G, "E": A + A.T, "S": B @ B.T + jnp.eye(N), "w": G[0]}
    header = ["Derivative", "matcalc", "JAX", "Gain", "Difference"]
    print_table(f"Spectral functions at n = {N}", header, (row(*case, data) for case in CASES))


if __name__ == "__main__":
    main()
