"""`check` and `equivalent`: read a call, and send it to the route for callables or formulas."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from matcalc.checking.arguments import Selection, parameter_names
from matcalc.checking.callables import Options, check_callables
from matcalc.checking.claims import check_formula, compare_formulas, parameters_among
from matcalc.checking.drawing import plain_values, size_choices
from matcalc.checking.report import Report
from matcalc.errors import InputError
from matcalc.symbolic.expression.nodes import names_in
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading import read

KINDS = ("gradient", "jacobian", "hessian", "hvp")


def check(
    f: Callable | Formula | str,
    claimed: Callable | Formula | str | None = None,
    /,
    *args: Any,
    wrt: Selection | Formula | None = None,
    kind: str | None = None,
    pin: Selection | Mapping[str, Any] = (),
    symmetric: Selection = (),
    seed: int = 0,
    **declarations: str | Formula,
) -> Report:
    """Check a derivative, and name the mistake if it is wrong. There is no tolerance to tune.

    The comparison runs in float64, at the example and at generic points around it, within error
    bars that are measured. It changes neither the arguments nor JAX's settings.

    Args:
        f: A function in JAX or in plain NumPy, or a formula, or a formula's text.
        claimed: The derivative, in any of those forms. A function takes the arguments of `f`.
            None checks what JAX computes for `f`, through its `custom_vjp` or `custom_jvp` rules.
        args: An example of the arguments, which may be pytrees. Formulas need none.
        wrt: The variable: a position or a name, or several of them, or a formula's symbol. By
            default the first argument, or a formula's only symbol.
        kind: "gradient" (the default), "jacobian", "hessian" or "hvp". For "hvp", `claimed`
            takes the vector after the arguments of `f`, or in a formula as one more symbol.
        pin: The arguments that must not move, named as for `wrt`. For formulas, a dict of values.
        symmetric: The arguments that must stay symmetric. A formula declares that.
        seed: Chooses the points, so that a report can be repeated.
        declarations: The kinds and sizes of a formula's symbols, as for `parse`.

    Returns:
        A `Report`, which is true only if its verdict is "right".

    >>> check("x'Ax", "2Ax", wrt="x").mistake
    'symmetry'
    """
    if kind is not None and kind not in KINDS:
        raise InputError(f"kind={kind!r} is unknown. Use one of {', '.join(map(repr, KINDS))}.")
    for name, side in (("f", f), ("claimed", f if claimed is None else claimed)):
        if not (callable(side) or isinstance(side, str)):
            raise InputError(
                f"{name} must be a function or a formula, not a value of type "
                f"{type(side).__name__}. The call is check(f, claimed, *args)."
            )
    options = Options(wrt, kind, pin, symmetric, _checked_seed(seed))
    if isinstance(f, Formula | str):
        if claimed is None:
            raise InputError("A formula needs a claim to check. To derive one, use grad.")
        if not args:
            return check_formula(f, claimed, options, declarations)
        if isinstance(claimed, Formula | str):
            raise InputError(
                "Two formulas take no example, since values are drawn for them. Name the variable "
                'as wrt="x", and fix values with pin={"A": A}.'
            )
        formula = read(f, declarations)
        names = parameters_among(claimed, formula)
        f, options = _as_function(formula, names[: len(args)], options)
    elif isinstance(claimed, Formula | str):
        formula = read(claimed, declarations)
        names = parameter_names(f)
        args = args or _drawn_example(formula, names, seed)
        names = names[: len(args)] + ["v"] * (kind == "hvp")
        claimed, options = _as_function(formula, names, options)
    elif declarations:
        raise InputError(
            f"check has no option {next(iter(declarations))!r}. Pass the functions' arguments by "
            "position. There is no tolerance to set, since errors are measured."
        )
    if isinstance(pin, Mapping):
        raise InputError("With an example, pin takes positions or names of arguments, not values.")
    wrt = 0 if wrt is None else str(wrt) if isinstance(wrt, Formula) else wrt
    return check_callables(f, claimed, args, replace(options, wrt=wrt))


def equivalent(
    left: Formula | str,
    right: Formula | str,
    /,
    *,
    pin: Mapping[str, Any] | None = None,
    seed: int = 0,
    **declarations: str | Formula,
) -> Report:
    """Check that two formulas are equal wherever both are defined, or give a counterexample.

    Values are drawn with unequal sizes and with no symmetry that was not declared. `pin` fixes
    the values of some symbols, and `declarations` are as for `parse`.

    >>> bool(equivalent("(A*B)'", "B'*A'"))
    True
    """
    options = Options(None, "equation", pin or {}, seed=_checked_seed(seed))
    return compare_formulas(left, right, options, declarations)


def _checked_seed(seed: object) -> int:
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise InputError(f"seed must be an integer from 0 up, not {seed!r}.")
    return int(seed)


def _as_function(formula: Formula, names: list[str], options: Options) -> tuple[Callable, Options]:
    """A formula as a function of the other side's arguments, with its symmetry declared."""
    if missing := [name for name in formula.symbols if name not in names]:
        raise InputError(
            f"The formula needs {', '.join(missing)}, but the example gives "
            f"{', '.join(names) or 'no named arguments'}. Name the function's parameters after "
            'the symbols. A size such as n comes from a declaration, as in x="vector(n)".'
        )

    def function(*values: Any) -> Any:
        pairs = zip(names, values, strict=False)
        return formula.literal(**{name: v for name, v in pairs if name in formula.symbols})

    declared = [symbol.name for symbol in formula.declared if symbol.symmetric]
    return function, replace(options, symmetric=options.symmetric or declared)


def _drawn_example(formula: Formula, names: Sequence[str], seed: int) -> tuple:
    """Values for a function's parameters, if the formula says what each of them is."""
    if not set(names) <= set(formula.symbols):
        return ()
    symbols, rng = [formula.symbols[name] for name in names], np.random.default_rng(seed)
    sizes = next(size_choices(sorted(names_in(*(symbol.shape for symbol in symbols))), rng))
    return plain_values(symbols, sizes, rng)
