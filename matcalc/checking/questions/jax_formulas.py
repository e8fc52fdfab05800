"""Read a JAX function as a formula: for a claim in its terms, and to show the right derivative."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax

from matcalc.checking.kinds import symbol_for_output
from matcalc.checking.problem import Problem
from matcalc.checking.questions.signatures import Call
from matcalc.checking.report import Report
from matcalc.checking.subjects.jax_code import JaxSubject
from matcalc.errors import FormulaError
from matcalc.symbolic.expression.nodes import symbols_in, walk
from matcalc.symbolic.formula import Formula, merge_symbols
from matcalc.symbolic.reading import parse_together, read
from matcalc.symbolic.reading.jaxprs.from_function import from_function
from matcalc.symbolic.reading.jaxprs.naming import parameter_names

_MOST_OPERATIONS = 100  # The derivative of a longer function would not fit in a report.


def claim_about(
    f: Callable, claimed: Formula | str, args: Sequence[Any], declarations: Mapping[str, Any]
) -> Formula:
    """A formula claim. Its text may use the sizes and symbols that `from_function` gives `f`."""
    if isinstance(claimed, str) and args and not declarations:
        # A function of another library is given no tracer unless the text makes no sense alone.
        is_jax = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(args))
        if is_jax or not _stands_alone(claimed, parameter_names(f, len(args))):
            with suppress(Exception):  # Tracing may fail in any way.
                return _in_terms_of(from_function(f, *args), claimed)
    return read(claimed, declarations)


def _stands_alone(claimed: str, parameters: Sequence[str]) -> bool:
    with suppress(FormulaError):
        return set(read(claimed, {}).symbols) <= set(parameters)
    return False


def _in_terms_of(formula: Formula, claimed: str) -> Formula:
    (claim,) = parse_together([claimed], {}, formula.declared)
    return replace(claim, complete=formula.complete)


def with_right_formula(report: Report, problem: Problem, call: Call) -> Report:
    """A wrong report with f and its derivative as formulas, where f can be read."""
    subject = problem.subject
    if not isinstance(subject, JaxSubject) or subject.program is None or problem.stays_close:
        return report
    if len(subject.program.trace.eqns) > _MOST_OPERATIONS:
        return report
    with suppress(Exception), jax.core.eval_context():  # No verdict depends on this.
        keywords = dict(zip(call.names[call.count :], call.values[call.count :], strict=True))
        formula = from_function(call.f, *call.values[: call.count], **keywords)
        if _has_true_derivative(formula, subject.trusts_autodiff):
            derivative = _derivative(formula, report, problem)
            rows = ("f", str(formula)), (problem.kind.noun, str(derivative))
            return replace(report, derivative=derivative, details=(*rows, *report.details))
    return report


def _has_true_derivative(formula: Formula, trusts_autodiff: bool) -> bool:
    """Whether differentiating the formula is safe: it has no stop_gradient or custom rule."""
    has_unknown_function = any(symbol.takes for symbol in symbols_in(formula.node))
    is_stopped = any(node.op == "stop_gradient" for node in walk(formula.node))
    return not is_stopped and (trusts_autodiff or not has_unknown_function)


def _derivative(formula: Formula, report: Report, problem: Problem) -> Formula:
    """The derivative by the array at fault."""
    arguments, kind = problem.arguments, problem.kind
    leaves = [arguments.leaves[i] for i in arguments.variable]
    (leaf,) = leaves if len(leaves) == 1 else (x for x in leaves if x.name == report.leaf)
    assert formula.complete
    siblings = [x for x in arguments.leaves if x.argument == leaf.argument]
    names = formula.complete.parameters[arguments.names[leaf.argument]]
    variable = formula.symbol(dict(zip(siblings, names, strict=True))[leaf])
    if not kind.takes_vector:
        return kind.derive(formula, variable.name, "")
    if kind.vector == "inputs" and len(leaves) > 1:
        raise FormulaError("The product has a term for each variable.")
    name = arguments.names[-1]
    vector = symbol_for_output(name, formula) if kind.vector == "outputs" else variable
    declared = merge_symbols(formula.declared, [vector._replace(name=name)])
    derivative = kind.derive(replace(formula, declared=declared), variable.name, name)
    return replace(derivative, complete=formula.complete)
