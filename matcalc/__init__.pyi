# The public names. `__init__.py` reads this list, and imports each on first use.

from . import (
    errors as errors,
    identities as identities,
    linalg as linalg,
    plot as plot,
    sklearn as sklearn,
)
from .checking import Report as Report, check as check, equivalent as equivalent
from .optimize import Result as Result, minimize as minimize
from .regression import (
    DiscriminantFit as DiscriminantFit,
    LassoFit as LassoFit,
    LassoPath as LassoPath,
    LinearFit as LinearFit,
    LogisticFit as LogisticFit,
    RidgePath as RidgePath,
    RunningLeastSquares as RunningLeastSquares,
    lasso as lasso,
    lasso_path as lasso_path,
    lda as lda,
    least_squares as least_squares,
    logistic as logistic,
    ridge as ridge,
    ridge_path as ridge_path,
    shard_rows as shard_rows,
)
from .symbolic.builders import (
    abs as abs,
    cos as cos,
    det as det,
    diag as diag,
    einsum as einsum,
    exp as exp,
    eye as eye,
    inv as inv,
    kron as kron,
    log as log,
    logdet as logdet,
    logsumexp as logsumexp,
    matrix as matrix,
    matrix_power as matrix_power,
    mean as mean,
    norm as norm,
    norm1 as norm1,
    ones as ones,
    outer as outer,
    relu as relu,
    scalar as scalar,
    sigmoid as sigmoid,
    sign as sign,
    sin as sin,
    size as size,
    softmax as softmax,
    softplus as softplus,
    solve as solve,
    spd as spd,
    sqrt as sqrt,
    sum as sum,
    symmetric as symmetric,
    tanh as tanh,
    tr as tr,
    unvec as unvec,
    vec as vec,
    vector as vector,
)
from .symbolic.derivatives import (
    grad as grad,
    hessian as hessian,
    hvp as hvp,
    jacobian as jacobian,
    simplify as simplify,
)
from .symbolic.explanation import Explanation as Explanation, explain as explain
from .symbolic.formula import Formula as Formula
from .symbolic.reading import parse as parse
from .symbolic.stationary import stationary_point as stationary_point
