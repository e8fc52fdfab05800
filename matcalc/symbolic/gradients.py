"""The gradients by several variables, and perhaps the value, from one kernel."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from matcalc.symbolic.compiling.export import exported
from matcalc.symbolic.compiling.kernel import Kernel
from matcalc.symbolic.compiling.libraries import library_named
from matcalc.symbolic.expression.letters import name_latex
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.text import brief, text_lines
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.latex import aligned, latex_lines


class Gradients(Mapping[str, Formula]):
    """A gradient for each variable's name. A call computes them all, with one forward pass.

    It gives a dict, or from `value_and_grad` the pair (value, dict). If one variable was named,
    and not a list of them, its gradient stands in place of the dict.
    """

    def __init__(
        self, of: Formula, gradients: Mapping[str, Formula], with_value: bool, as_dict: bool
    ) -> None:
        self._of, self._gradients = of, dict(gradients)
        self._with_value, self._as_dict = with_value, as_dict

    def __getitem__(self, name: str) -> Formula:
        return self._gradients[canonical_name(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._gradients)

    def __len__(self) -> int:
        return len(self._gradients)

    @property
    def _formulas(self) -> list[Formula]:
        return [self._of] * self._with_value + [*self.values()]

    @property
    def _program(self) -> Node:
        """All results. The detail is a format string for the `return` of exported code."""
        entries = ", ".join(f'"{name}": {{}}' for name in self)
        layout = "{}, " * self._with_value + (f"{{{{{entries}}}}}" if self._as_dict else "{}")
        return Node("results", tuple(f.program for f in self._formulas), detail=layout)

    @cached_property
    def _kernel(self) -> Kernel:
        formulas, flat = self._formulas, "{}, " * len(self._formulas)
        return Kernel(
            Node("results", self._program.args, detail=flat),
            lambda: Node("results", tuple(f.node for f in formulas), detail=flat),
            self._of.symbols,
            self._of.sizes,
        )

    def __call__(self, /, **values: Any) -> Any:
        """Evaluate on arrays, as a formula is."""
        values = self._of.complete(values) if self._of.complete else values
        results = self._kernel(values)
        self._of.require_domain(results, values)
        gradients = results[self._with_value :]
        found = dict(zip(self, gradients, strict=True)) if self._as_dict else gradients[0]
        return (results[0], found) if self._with_value else found

    def code(self, library: str = "numpy", /, name: str = "f") -> str:
        """The source of one stand-alone function, for "numpy", "jax" or "torch"."""
        subject = "The value and gradient" if self._with_value else "The gradient"
        summary = f"{subject} of {brief(self._of.node)}, by {', '.join(self)}."
        return exported(self._program, self._of.declared, library_named(library), name, summary)

    def __str__(self) -> str:
        nodes = [formula.node for formula in self._formulas]
        bodies, definitions = text_lines(nodes, self._of.taken, self._names)
        f = self._of.own_name
        labels = [f] * self._with_value + [f"grad({f}, {name})" for name in self]
        lines = [f"{label} = {body}" for label, body in zip(labels, bodies, strict=True)]
        return "\n".join(lines + [f"where {', '.join(definitions)}"] * bool(definitions))

    def latex(self) -> str:
        """The gradients as aligned LaTeX equations, without delimiters."""
        nodes = [formula.node for formula in self._formulas]
        bodies, definitions = latex_lines(nodes, self._of.taken, self._names)
        f = name_latex(self._of.own_name)
        labels = [f] * self._with_value + [rf"\nabla_{{{name_latex(x)}}} {f}" for x in self]
        rows = [f"{label} = {body}" for label, body in zip(labels, bodies, strict=True)]
        return aligned(rows, definitions)

    @property
    def _names(self) -> dict[Node, str]:
        return {node: name for f in self._formulas for node, name in f.names.items()}

    def __repr__(self) -> str:
        return f"{self}\n[{self._of.reading()}]"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    def __reduce__(self) -> tuple:
        return Gradients, (self._of, self._gradients, self._with_value, self._as_dict)
