"""A formula as a stand-alone module, for sizes that are not known yet."""

import builtins
import keyword
import re
from collections.abc import Sequence

from matcalc.errors import InputError
from matcalc.symbolic.calculus.autodiff import expanded
from matcalc.symbolic.compiling.libraries import LIBRARIES
from matcalc.symbolic.compiling.planning import TYPICAL_SIZE, plan
from matcalc.symbolic.compiling.source import Writer
from matcalc.symbolic.expression.nodes import Node, Symbol, size_names_in, symbols_in
from matcalc.symbolic.identifiers import MODULES

_EXTREME_SIZES = (5, 5000)
_MOST_SIZES_VARIED = 6


def exported(
    program: Node, symbols: Sequence[Symbol], library: str, name: str, summary: str
) -> str:
    """A stand-alone module with the function `name`, whose parameters are `symbols`."""
    if library not in LIBRARIES:
        raise InputError(f"Code is written for {', '.join(LIBRARIES)}; not for {library!r}.")
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise InputError(f"name must be a Python identifier such as 'gradient', not {name!r}.")
    steps = _plan_for_any_sizes(program)
    writer = Writer(LIBRARIES[library], {found.name for found in symbols} | size_names_in(program))
    body = writer.body(steps)
    needed, free_sizes, setup = dict.fromkeys(symbols_in(steps)), [], []
    for size in sorted(writer.sizes):
        carrier = next((found for found in (*needed, *symbols) if size in found.shape), None)
        if carrier is None:
            free_sizes.append(size)
        else:
            needed[carrier] = None
            setup.append(f"{size} = {carrier.name}.shape[{carrier.shape.index(size)}]")
    arguments = [found.name for found in symbols if found in needed]
    body = [*writer.conversions(arguments), *setup, *body]
    if library == "jax":  # A GPU would otherwise multiply float32 as TF32.
        body = ['with jax.default_matmul_precision("highest"):', *(f"    {line}" for line in body)]
    optional = [f"{found.name}=None" for found in symbols if found not in needed]
    docstring = '"""' + summary.replace('"', "'") + '"""'
    called = re.findall(r"(?<![\w.])\w+", " ".join(writer.helpers))
    if name in MODULES or (name in called and (name.startswith("_") or hasattr(builtins, name))):
        raise InputError(f"The code itself uses {name}. Choose another identifier as its name.")
    return writer.module(name, [*arguments, *free_sizes, *optional], [docstring, *body])


def _plan_for_any_sizes(program: Node) -> Node:
    """The plan for equal sizes, among those that are no worse where one size is small or large."""
    names = sorted(size_names_in(program))
    typical = dict.fromkeys(names, TYPICAL_SIZE)
    skewed = [typical | {name: n} for name in names[:_MOST_SIZES_VARIED] for n in _EXTREME_SIZES]
    return plan(expanded(program, typical), typical, skewed)
