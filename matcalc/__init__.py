"""Autodiff-checked matrix calculus and regression on JAX."""

from matcalc.symbolic.builders import (
    abs,
    cos,
    det,
    diag,
    einsum,
    exp,
    eye,
    inv,
    kron,
    log,
    logdet,
    logsumexp,
    matrix,
    matrix_power,
    mean,
    norm,
    norm1,
    ones,
    outer,
    relu,
    scalar,
    sigmoid,
    sign,
    sin,
    size,
    softmax,
    softplus,
    solve,
    spd,
    sqrt,
    sum,
    symmetric,
    tanh,
    tr,
    unvec,
    vec,
    vector,
)
from matcalc.symbolic.formula import Formula

__all__ = [
    "Formula",
    "abs",
    "cos",
    "det",
    "diag",
    "einsum",
    "exp",
    "eye",
    "inv",
    "kron",
    "log",
    "logdet",
    "logsumexp",
    "matrix",
    "matrix_power",
    "mean",
    "norm",
    "norm1",
    "ones",
    "outer",
    "relu",
    "scalar",
    "sigmoid",
    "sign",
    "sin",
    "size",
    "softmax",
    "softplus",
    "solve",
    "spd",
    "sqrt",
    "sum",
    "symmetric",
    "tanh",
    "tr",
    "unvec",
    "vec",
    "vector",
]

_PARTS = {
    "symbolic.parsing": "parse",
    "symbolic.derivatives": "grad jacobian hessian hvp simplify",
    "symbolic.explanation": "explain",
    "symbolic.stationary": "stationary_point",
    "checking": "check equivalent Report",
    "optimize": "minimize",
    "regression": "least_squares ridge ridge_path lasso lasso_path logistic lda "
    "RunningLeastSquares shard_rows",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    for part, names in _PARTS.items():
        if name in names.split():
            return getattr(import_module(f"matcalc.{part}"), name)
    raise AttributeError(name)
