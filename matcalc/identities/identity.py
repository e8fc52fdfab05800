"""An identity: one statement that gives a kernel, a display and a verification."""

from collections.abc import Callable
from inspect import Parameter, Signature, cleandoc
from typing import TYPE_CHECKING, Any, TypeAlias

from matcalc.errors import InputError
from matcalc.symbolic.formula import Formula, merge_symbols
from matcalc.symbolic.latex import sentence_latex

if TYPE_CHECKING:
    from matcalc.checking import Report

Sides: TypeAlias = tuple[Formula, Formula]
"""A function and its derivative, or the two sides of an equation."""

BOTH_MODES = ("jacfwd", "jacrev")

_STRUCTURE = {
    "symmetric": "symmetric",
    "spd": "symmetric positive definite",
    "hermitian": "Hermitian",
}


class Identity:
    """A stated derivative or equation. Call it on arrays for the value of its right side.

    `formula` is the function (or the left side) and `result` its derivative (or the right side).
    `kind` is "gradient", "jacobian", "hessian" or "equation", and `wrt` names the variable.
    """

    def __init__(
        self,
        statement: Callable[[], Sides],
        kind: str,
        parameters: tuple[Formula, ...],
        wrt: Formula | None,
        where: str = "",
    ) -> None:
        formula, result = statement()
        declared = merge_symbols(*(side.declared for side in (*parameters, formula, result)))
        self.formula, self.result = Formula(formula.node, declared), Formula(result.node, declared)
        self.kind, self._variable = kind, wrt
        self.wrt = None if wrt is None else str(wrt)
        self.name = self.__name__ = self.__qualname__ = statement.__name__
        self.__module__ = statement.__module__
        self.topic = statement.__module__.rpartition(".")[2]
        self.summary = " ".join(cleandoc(statement.__doc__ or "").split())
        structure = [f"{s.name} is {_STRUCTURE[s.kind]}" for s in declared if s.self_adjoint]
        self.conditions = (*structure, *([where] if where else []))
        self._declare({str(p): p.node.detail.declaration for p in parameters})

    def _declare(self, parameters: dict[str, str]) -> None:
        """Give this object the signature and the docstring of a function."""
        self._names = tuple(parameters)
        self.call = f"{self.name}({', '.join(parameters)})"
        self.__signature__ = Signature(
            [
                Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=declaration)
                for name, declaration in parameters.items()
            ]
        )
        self.__doc__ = f"{self.summary}\n\n    {self}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.result(**self._bind(args, kwargs))

    def _bind(self, args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
        values = dict(zip(self._names, args, strict=False), **kwargs)
        is_one_each = len(args) + len(kwargs) == len(values) == len(self._names)
        if is_one_each and (not kwargs or values.keys() == set(self._names)):
            return values
        found = ", ".join([f"{len(args)} by position", *(f"{name}=" for name in kwargs)])
        raise InputError(f"{self.name} takes ({', '.join(self._names)}), but was given {found}.")

    def verify(self, seed: int = 0) -> "Report":
        """Check the kernel in float64 against both `jax.jacfwd` and `jax.jacrev`.

        An equation's kernel is checked against its left side. The draws have unequal sizes and no
        symmetry that was not declared. The report is true if the identity holds.
        """
        # Imported here so that the solvers, which use identities, do not load the checker.
        from matcalc.checking.kinds import EQUATION, KINDS
        from matcalc.checking.questions.formulas import Question, answer

        def kernel(**values: Any) -> Any:
            return self(*(values[name] for name in self._names))

        kind = KINDS.get(self.kind, EQUATION)
        question = Question(self.formula, kernel, kind, self.wrt, modes=BOTH_MODES)
        return answer(question, seed)

    def _left_text(self) -> str:
        if self.kind == "equation":
            return str(self.formula)
        operator = "grad" if self.kind == "gradient" else self.kind
        return f"{operator}({self.formula}, {self.wrt})"

    def _left_latex(self) -> str:
        if self._variable is None:
            return self.formula.latex()
        variable, body = self._variable.latex(), rf"\left[{self.formula.latex()}\right]"
        if self.kind == "jacobian" or (self.kind == "gradient" and not self._variable.shape):
            return rf"\frac{{\partial}}{{\partial {variable}}}{body}"
        return rf"\nabla{'^2' if self.kind == 'hessian' else ''}_{{{variable}}}{body}"

    def __str__(self) -> str:
        conditions = f", if {' and '.join(self.conditions)}" if self.conditions else ""
        return f"{self._left_text()} = {self.result}{conditions}"

    def __repr__(self) -> str:
        return f"{self.call}: {self}"

    def latex_lines(self) -> list[str]:
        """The statement as LaTeX, followed by its conditions if it has any."""
        lines = [f"{self._left_latex()} = {self.result.latex()}"]
        if self.conditions:
            lines.append(sentence_latex(f"if {' and '.join(self.conditions)}", self.result.symbols))
        return lines

    def latex(self) -> str:
        """The statement and its conditions as LaTeX, without delimiters."""
        return r",\quad ".join(self.latex_lines())

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    def __reduce__(self) -> str:
        return self.name


def _decorator_for(kind: str) -> Callable[..., Callable[[Callable[[], Sides]], Identity]]:
    def decorator(
        *parameters: Formula, wrt: Formula | None = None, where: str = ""
    ) -> Callable[[Callable[[], Sides]], Identity]:
        """Turn a function that returns both sides into an identity of the same name.

        `parameters` are the kernel's arguments, in order. `where` is a condition that the
        symbols' declarations do not express.
        """
        return lambda statement: Identity(statement, kind, parameters, wrt, where)

    return decorator


gradient = _decorator_for("gradient")
jacobian = _decorator_for("jacobian")
hessian = _decorator_for("hessian")
equation = _decorator_for("equation")
