"""A formula as a stand-alone module, for sizes that are not known yet."""

import builtins
import keyword
import re
from collections.abc import Sequence

from matcalc.errors import InputError
from matcalc.symbolic.calculus.autodiff import expanded
from matcalc.symbolic.compiling.libraries import Library
from matcalc.symbolic.compiling.planning import TYPICAL_SIZE, plan
from matcalc.symbolic.compiling.source import Writer
from matcalc.symbolic.expression.nodes import (
    Node,
    Symbol,
    size_names_in,
    substitute,
    symbol,
    symbols_in,
    walk,
)
from matcalc.symbolic.expression.sizes import named_size
from matcalc.symbolic.expression.spans import open_limits
from matcalc.symbolic.functions.unspecified import derivative_name, origin
from matcalc.symbolic.identifiers import MODULES

# An exported plan is also costed with each of the first few sizes very small or very large.
_EXTREME_SIZES = (5, 5000)
_MOST_SIZES_VARIED = 6


def exported(
    program: Node, symbols: Sequence[Symbol], library: Library, name: str, summary: str
) -> str:
    """A stand-alone module with the function `name`, whose parameters are `symbols`."""
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise InputError(f"name must be a Python identifier such as 'gradient', not {name!r}.")
    steps = _plan_for_any_sizes(program)
    if library.name == "numpy":
        steps, symbols = _with_derivatives_passed(steps, symbols)
    writer = Writer(library, {found.name for found in symbols} | size_names_in(program))
    body = [line for limit in open_limits(program) for line in writer.guard(limit)]
    body += writer.body(steps)
    # A size is read from an argument's shape if it can be, and is otherwise a parameter.
    needed = dict.fromkeys(symbols_in(steps))
    free_sizes, setup = [], []
    for size in sorted(writer.sizes):
        if found := _size_from_shape(size, (*needed, *symbols)):
            needed[found[0]] = None
            setup.append(f"{size} = {found[1]}")
        else:
            free_sizes.append(size)
    arguments = [found.name for found in symbols if found in needed]
    arrays = [found for found in symbols if found in needed and not found.takes]
    body = [*writer.conversions(arrays), *setup, *body]
    if library.name == "jax":  # A GPU would otherwise multiply float32 as TF32.
        body = ['with jax.default_matmul_precision("highest"):', *(f"    {line}" for line in body)]
    optional = [f"{found.name}=None" for found in symbols if found not in needed]
    docstring = '"""' + summary.replace('"', "'") + '"""'
    # The function must not shadow a module, helper or builtin that its code uses.
    called = re.findall(r"(?<![\w.])\w+", " ".join(writer.helpers))
    if name in MODULES or (name in called and (name.startswith("_") or hasattr(builtins, name))):
        raise InputError(f"The code itself uses {name}. Choose another identifier as its name.")
    return writer.module(name, [*arguments, *free_sizes, *optional], [docstring, *body])


def _size_from_shape(name: str, symbols: Sequence[Symbol]) -> tuple[Symbol, str] | None:
    """An array from whose shape the size `name` follows, and the code that finds it."""
    for array in (found for found in symbols if not found.takes):
        for axis, size in enumerate(array.shape):
            if isinstance(shift := named_size(name) - size, int):
                return array, f"{array.name}.shape[{axis}]" + f" + {shift}" * (shift != 0)
    return None


def _with_derivatives_passed(steps: Node, symbols: Sequence[Symbol]) -> tuple[Node, list[Symbol]]:
    """NumPy has no autodiff, so each derivative of a function symbol is one more argument."""
    passed = {
        node: origin(node)[0]._replace(name=derivative_name(node, identifier=True))
        for node in walk(steps)
        if node.op == "partial"
    }
    steps = substitute(steps, {node: symbol(found) for node, found in passed.items()})
    return steps, [*symbols, *(found for found in passed.values() if found in symbols_in(steps))]


def _plan_for_any_sizes(program: Node) -> Node:
    """The plan for equal sizes, among those that are no worse where one size is small or large."""
    names = sorted(size_names_in(program))
    typical = dict.fromkeys(names, TYPICAL_SIZE)
    skewed = [typical | {name: n} for name in names[:_MOST_SIZES_VARIED] for n in _EXTREME_SIZES]
    return plan(expanded(program, typical), typical, skewed)
