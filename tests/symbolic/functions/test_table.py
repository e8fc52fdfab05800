"""One test over the whole table: each function's value, derivatives, printing and exports."""

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

import matcalc as mc
from matcalc.symbolic.functions import FUNCTIONS, Function
from matcalc.symbolic.functions.table import constant, multilinear, same_square
from tests.symbolic.functions.spectral_meanings import SPECTRAL_MEANINGS
from tests.symbolic.references import assert_close, declarations, draw, run_exported

PUBLIC = [name for name, function in FUNCTIONS.items() if function.is_named]
SIZE_OPERANDS = {"unvec": "mn", "polygamma": "2"}
SIZE_OPERANDS |= {f"{name}_derivative": "1" for name in ("expm", "logm", "sqrtm")}


def stacking(rows, columns):
    return np.stack([unit.reshape((rows, columns), order="F") for unit in np.eye(rows * columns)])


# The meaning of each function that NumPy and SciPy do not have under the same name.
MEANINGS = {
    "tr": np.trace,
    "logdet": lambda A: np.linalg.slogdet(A)[1],
    "chol": np.linalg.cholesky,
    "norm": lambda x, axis=None: np.linalg.norm(x, axis=axis),
    "norm1": lambda x, axis=None: np.abs(x).sum(axis),
    "vec": lambda X: X.ravel("F"),
    "unvec": lambda x, m, n: x.reshape((m, n), order="F"),
    "stacking": stacking,
    "commutation": lambda m, n: stacking(m, n).reshape(m * n, -1).T,
    "sigmoid": scipy.special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: np.maximum(x, 0),
    "heaviside": lambda x: np.heaviside(x, 0.5),
    "normpdf": scipy.stats.norm.pdf,
    "normcdf": scipy.stats.norm.cdf,
    "log_normcdf": scipy.stats.norm.logcdf,
    "tgamma": scipy.special.gamma,
    "gelu": lambda x: x * scipy.stats.norm.cdf(x),
    "reverse_cumsum": lambda x, axis=0: np.flip(np.cumsum(np.flip(x, axis), axis), axis),
    "skew": lambda a: np.cross(np.eye(3), a),
    "levi_civita": lambda: np.cross(np.eye(3)[:, None], np.eye(3)),
    "lgamma": scipy.special.gammaln,
    **SPECTRAL_MEANINGS,
}


def meaning(name):
    found = (getattr(module, name, None) for module in (np, np.linalg, scipy.special))
    return MEANINGS.get(name) or next(filter(None, found))


def sample_call(name, along_axis):
    """A call on symbols a, b, c, its values, and the arguments for its meaning."""
    function, sizes = FUNCTIONS[name], iter(SIZE_OPERANDS.get(name, "mn"))
    kinds = ("matrix(m,n)",) if along_axis else function.operands
    words = [next(sizes) if kind == "size" else x for x, kind in zip("abc", kinds, strict=False)]
    declared = {x: kind for x, kind in zip(words, kinds, strict=True) if kind != "size"}
    text = f"{name}({', '.join(words)}{', axis=0' * along_axis})"
    formula = mc.parse(text, **declared)
    values = draw(formula, sizes={"m": 3, "n": 2})
    if function.piecewise:
        values = {x: value - 1.01 * value.mean() for x, value in values.items()}
    shift = {"arcsin": -1, "arccos": -1, "arctanh": -1, "arccosh": 1}.get(
        name, 0
    )  # Into the domain.
    values = {x: value + shift for x, value in values.items()}
    known = {"m": 3, "n": 2, "1": 1, "2": 2} | values
    values |= {size: known[size] for size in words if size in "mn"}
    return formula, values, [known[word] for word in words] + [0] * along_axis


CALLS = [(name, False) for name in PUBLIC]
CALLS += [(name, True) for name in PUBLIC if FUNCTIONS[name].takes_axis]


def expected_by_order(formula, values):
    """The formula and its derivatives by each symbol, each with its value by autodiff."""
    arrays = {name: values[name] for name in formula.symbols}

    def literal(arrays):
        symmetric = {x: (a + a.T) / 2 for x, a in arrays.items() if formula.symbols[x].symmetric}
        return formula.literal(**values | arrays | symmetric)

    # These are derivatives themselves, so one more order is enough.
    highest = 1 if formula.node.op.endswith(("_frechet", "_derivative")) else 2
    with jax.enable_x64(True):
        orders = (literal, jax.jacfwd(literal), jax.jacfwd(jax.jacfwd(literal)))
        found = jax.jit(lambda arrays: [f(arrays) for f in orders[: 1 + highest * bool(arrays)]])(
            arrays
        )
        found = jax.tree.map(np.array, found)
    yield formula, found[0]
    for name in arrays:
        yield (first := mc.jacobian(formula, name)), found[1][name]
        if highest > 1:
            yield mc.jacobian(first, name), found[2][name][name]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "along_axis"), CALLS)
def test_value_derivatives_text_and_code(name, along_axis):
    formula, values, arguments = sample_call(name, along_axis)
    truth = np.asarray(meaning(name)(*arguments), float)
    assert_close(formula(**values), truth)
    for result, expected in expected_by_order(formula, values):
        assert_close(run_exported(result, "numpy", values), expected)
        again = mc.parse(str(mc.Formula(result.node, result.declared)), **declarations(result))
        assert_close(run_exported(again, "numpy", values), expected)
        assert result.latex().count("{") == result.latex().count("}")
    assert_close(result(**values), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "along_axis"), CALLS)
def test_code_in_each_library_keeps_float32(name, along_axis):
    formula, values, _ = sample_call(name, along_axis)
    single = {x: np.float32(v) if x in formula.symbols else v for x, v in values.items()}
    for result, expected in expected_by_order(formula, values):
        for library in ("numpy", "jax", "torch"):
            got = run_exported(result, library, single)
            assert got.dtype == np.float32 or not {*formula.symbols} & {*needed_by(result)}
            assert_close(got.astype(float), expected, 1e-4)


def needed_by(formula):
    header = next(line for line in formula.code().splitlines() if line.startswith("def f("))
    return header.removeprefix("def f(").removesuffix("):").split(", ")


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - {"commutation", "stacking", "levi_civita"}))
def test_each_function_is_a_builder(name):
    assert getattr(mc, name).__doc__


@pytest.mark.parametrize("name", [name for name in PUBLIC if FUNCTIONS[name].spellings])
def test_other_spellings_name_the_same_function(name):
    formula, _, _ = sample_call(name, along_axis=False)
    for spelling in FUNCTIONS[name].spellings:
        assert mc.parse(str(formula).replace(name, spelling), **declarations(formula)) == formula


def test_a_function_is_opaque_unless_its_entry_says_more():
    """An entrywise function would commute with the transpose, and keep a diagonal as it is."""
    P = np.array([[4.0, 2.0], [2.0, 3.0]])
    asymmetry = mc.simplify("chol(P) - chol(P)'", P="spd(n)")
    L = np.linalg.cholesky(P)
    assert_close(asymmetry(P=P), L - L.T)


def test_the_normal_tail_keeps_its_digits():
    z = np.array([-1e3, -40.0, -20.5, 0.0, 7.0, 30.0])
    np.testing.assert_allclose(mc.parse("log(normcdf(z))")(z=z), scipy.stats.norm.logcdf(z), 1e-12)
    np.testing.assert_allclose(
        mc.parse("log(1 - normcdf(z))")(z=z), scipy.stats.norm.logsf(z), 1e-12
    )
    ratio = np.exp(scipy.stats.norm.logpdf(z) - scipy.stats.norm.logcdf(z))
    np.testing.assert_allclose(mc.grad("sum(log(normcdf(z)))", "z")(z=z), ratio, 1e-9)


def test_an_entry_that_the_engine_would_misread_is_refused():
    with pytest.raises(TypeError, match="needs a layout"):
        Function(name="f", summary="", differential=constant)
    with pytest.raises(TypeError, match="needs a definition"):
        Function(name="f", summary="", layout=same_square, differential=multilinear)
