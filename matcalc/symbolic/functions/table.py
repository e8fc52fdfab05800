"""What an entry of the function table holds, and how a call to one is built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from typing import Any, Literal, TypeAlias

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.ambiguity import HAVE_MATRIX_FORMS, REDUCTIONS
from matcalc.symbolic.expression.indices import ENTRYWISE_OPERATIONS
from matcalc.symbolic.expression.nodes import ONE, REAL_VALUED, Node, number
from matcalc.symbolic.expression.operators import (
    broadcast,
    chain,
    describe,
    mul,
    power,
    require_square,
    sub,
)
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.expression.text import NOTATIONS, Notation, brief

Layout: TypeAlias = tuple[Shape, bool]  # A shape, and whether it is a row.
Rewrite: TypeAlias = Callable[[Node], Node | None]
Family: TypeAlias = Literal["opaque", "entrywise", "reduction", "along_axis", "reshaping"]


@dataclass(frozen=True, kw_only=True)
class Function:
    """All that matcalc knows of one function. A name that starts with _ is never read or printed.

    Here and in the entries, y is a call of the function: a node with the operands `y.args`, and
    any axis or order in `y.detail`. A rewrite returns an equal node, or None if it does not apply.
    """

    name: str
    summary: str
    family: Family = "opaque"
    """What the engine may assume.

    opaque: nothing.
    entrywise: it broadcasts its operands, and commutes with a transpose.
    reduction: it removes one `axis`, or all, as sum does.
    along_axis: it works along one `axis` and keeps the shape, as softmax does.
    reshaping: its result depends on which vectors are rows, as kron's does, so `evaluate` gets
    each vector as a matrix of one column or one row.
    """
    operands: tuple[str, ...] = ("vector(n)",)
    """A sample declaration of each operand, on which the function is smooth; "size" for a size."""
    layout: Callable[..., Layout] | None = None
    """`layout(name, *operands, axis)` gives the result's shape, or refuses the operands."""
    has_own_syntax: bool = False
    """Whether it is written without its name, as a slice is. Its own constructor builds it."""
    stacks: bool = False
    """Whether this function of a matrix also takes a stack of them, as NumPy's `inv` does."""
    over_batch: Callable[..., Node] | None = None
    """`over_batch(y, *operands)` is the call for each item along the operands' new first axis.

    Most functions need none: their family or their definition says how.
    """
    of_scalar: Callable[[Node], Node] | None = None
    """What a function of arrays means on a scalar: inv(t) is 1/t."""

    evaluate: Callable[..., Any] | None = None
    """The value in plain JAX, which the checker differentiates. An axis follows the operands.

    With `has_own_syntax` it takes the call, the operands' values and the sizes.
    """
    differential: Callable[[Node, int, Node], Node | None]
    """`differential(y, k, dx)` is the change in y as operand k changes by dx; None for zero.

    To dx it may apply only operators, and linear functions that have a `definition`.
    """
    carry: Callable[[Node, Node, bool], Node] | None = None
    """The JVP and VJP of a call y that is linear in its first operand.

    `carry(y, change, forwards)` applies that map, or else its transpose, to the leading axes of
    `change`. Any further axes are a batch.
    """
    safe_point: int | None = None
    """For an entrywise function that is not finite everywhere, a point at which it is smooth."""
    domain: Callable[..., str | None] | None = None
    """Why the operands, given as NumPy arrays, are outside the domain; None if they are inside."""
    on_complex: Literal["refused", "holomorphic", "real", "other"] = "refused"
    """On complex operands, whether it is refused, holomorphic, real-valued or none of these.

    In the last two cases, `differential` must handle complex operands itself.
    """
    is_matrix_function: bool = False
    """Whether it is a power series in its matrices, as expm is, so that f(A') = f(A)'."""
    has_phase: bool = False
    """Whether its complex value is fixed only up to a phase, as an eigenvector is."""
    piecewise: bool = False
    """Whether it has kinks or jumps, so that its form in one region says nothing of another."""
    for_higher_orders: Rewrite | None = None
    """The form to use in second derivatives, if they need another slope at a kink: see abs."""

    works_in_stages: bool = False
    """Whether reducing several axes in turn is the same as reducing them at once."""

    definition: Rewrite | None = None
    """The call in terms of others. The simplifier sees this, as does code if there is no source."""
    recognised: Mapping[str, Rewrite] = field(default_factory=dict)
    """Rewrites that find the function where it is spelled out, as sigmoid is in 1/(1 + exp(−z)).

    Here and in the next two fields, the key is the outermost operation of the pattern: "div".
    """
    kernel_rewrites: Mapping[str, Rewrite] = field(default_factory=dict)
    """Rewrites that make a kernel cheaper or more stable. They do not change what is printed."""
    shown_as: Mapping[str, Rewrite] = field(default_factory=dict)
    """Rewrites that give a printed form its usual notation, as cross(a, b) for skew(a)*b."""
    logarithm: Callable[[Node], Node] | None = None
    """The logarithm of a positive function, in a form that is finite where that underflows."""

    source: Mapping[str, str] = field(default_factory=dict)
    """Code templates for "numpy", "jax" and "torch", with "" as the default; see `libraries`."""
    helpers: Mapping[str, str] = field(default_factory=dict)
    """Code that the template needs before it, by library in the same way."""
    computed_as: Rewrite | None = None
    """What code computes once all derivatives are taken, if it is not the definition."""
    takes_condition: bool = False
    """Whether code passes the first operand as booleans."""

    text: Notation | None = None
    """How a call is printed, if not by its name and operands."""
    latex: str | Notation = ""
    """A template over the operands, or a notation. By default the name is set upright."""
    spellings: tuple[str, ...] = ()
    differs_in: Mapping[str, str] = field(default_factory=dict)
    """Advice for "matlab" or a Python library, where the same call on a matrix is another one."""
    runs_down_columns: bool = True
    """Whether MATLAB applies a reduction of this name to each column of a matrix."""
    is_symmetric: Callable[[Node], bool] = lambda y: False
    """Whether a call gives a matrix that is its own transpose."""
    has_matrix_form: bool = False
    """Whether a textbook also has a matrix function of this name, as it has for exp."""

    def __post_init__(self) -> None:
        if self.layout is None and self.family != "entrywise" and self.is_named:
            raise TypeError(f"{self.name} is not entrywise, so it needs a layout.")
        if self.is_linear and self.definition is None:
            raise TypeError(f"{self.name} is linear, so it needs a definition by primitives.")

    @property
    def is_linear(self) -> bool:
        """Whether it is linear in each operand."""
        return self.differential is multilinear

    @property
    def is_holomorphic(self) -> bool:
        """Whether it has a complex derivative. Its value at the conjugate is then the conjugate."""
        return self.on_complex == "holomorphic" or (self.is_linear and self.on_complex == "refused")

    @property
    def takes_complex(self) -> bool:
        return self.on_complex != "refused" or self.is_linear or self.is_internal

    @property
    def takes_axis(self) -> bool:
        return self.family in ("reduction", "along_axis")

    @property
    def signature(self) -> Signature:
        """The operands, for a message or for `help`."""
        names = "x" if len(self.operands) == 1 else "abcdef"[: len(self.operands)]
        return Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])

    @property
    def is_internal(self) -> bool:
        return self.name.startswith("_")

    @property
    def is_named(self) -> bool:
        """Whether users call it by its name."""
        return not (self.is_internal or self.has_own_syntax)


FUNCTIONS: dict[str, Function] = {}


def define(**fields: Any) -> None:
    """Add an entry to the table."""
    function = FUNCTIONS[fields["name"]] = Function(**fields)
    if function.family == "reduction":
        REDUCTIONS[function.name] = function.runs_down_columns
    if function.family == "entrywise":
        ENTRYWISE_OPERATIONS.add(function.name)
    if function.on_complex == "real":
        REAL_VALUED.add(function.name)
    if function.text:
        NOTATIONS[function.name] = function.text
    if function.has_matrix_form:
        HAVE_MATRIX_FORMS.add(function.name)


def apply(name: str, *args: Node, axis: int | None = None) -> Node:
    """Call the table's function `name`."""
    function = FUNCTIONS[name]
    if len(args) != (arity := len(function.operands)):
        hint = " Write an axis as axis=0 or axis=1." if function.takes_axis else ""
        raise FormulaError(
            f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(args)}.{hint}"
        )
    operand = next((arg for arg in args if arg.is_complex), None)
    if operand and not function.takes_complex:
        raise FormulaError(
            f"{name} is for real numbers, and {brief(operand)} is complex. Take real, imag or abs."
        )
    if axis is not None:
        axis = _checked_axis(function, args[0], axis)
    if function.of_scalar and not args[0].ndim:
        return function.of_scalar(args[0])
    if function.layout is None:
        args, widest = broadcast(f"apply {name} to", *args)
        return Node(name, args, widest.shape, widest.row)
    if function.stacks and args[0].ndim > 2:
        shape, _ = function.layout(name, Node("ones", shape=args[0].shape[-2:]), axis)
        return Node(name, args, args[0].shape[:-2] + shape)
    return Node(name, args, *function.layout(name, *args, axis), axis)


def _checked_axis(function: Function, x: Node, axis: int) -> int | None:
    if not function.takes_axis:
        raise FormulaError(f"{function.name} takes no axis; sum, mean, norm and softmax do.")
    if not isinstance(axis, int) or not -x.ndim <= axis < x.ndim:
        raise ShapeError(f"{function.name} cannot run along axis {axis!r}: {describe(x)}.")
    return axis % x.ndim if x.ndim > 1 else None


def is_piecewise(node: Node) -> bool:
    """Whether a node calls a function that has kinks or jumps."""
    return node.op in FUNCTIONS and FUNCTIONS[node.op].piecewise


def linear_definition(node: Node) -> Node:
    """A linear function of dx, written with primitives so that reverse mode can transpose it."""
    rule = FUNCTIONS[node.op].definition
    definition = rule(node) if rule else None
    assert definition, f"{node.op} is applied to dx, so it needs a definition"
    return definition


def multilinear(y: Node, position: int, dx: Node) -> Node:
    """The differential of a function that is linear in each operand."""
    return y.with_args((*y.args[:position], dx, *y.args[position + 1 :]))


def constant(y: Node, position: int, dx: Node) -> None:
    """The differential of a function that is constant, or constant between jumps."""


def along_one_axis(name: str, x: Node, axis: int | None) -> Layout:
    """The layout of a function that runs along one axis and keeps the shape."""
    if x.ndim != 1 and axis is None:
        hint = " Give axis=1 to run along each row, or axis=0 down each column." * (x.ndim == 2)
        raise ShapeError(f"{name} needs a vector, but {describe(x)}.{hint}")
    return x.shape, x.row


def same_square(name: str, x: Node, axis: None) -> Layout:
    """The layout of a function from square matrices to square matrices."""
    require_square(name, x)
    return x.shape, False


def scalar_of_square(name: str, x: Node, axis: None) -> Layout:
    """The layout of a function from square matrices to numbers."""
    require_square(name, x)
    return (), False


def power_rule(base: Node, exponent: Node, dx: Node) -> Node | None:
    """d(xᵖ) = p xᵖ⁻¹ dx."""
    if exponent.value is None:
        lowered = power(apply("_base_of_slope", base, exponent), sub(exponent, ONE))
    elif exponent.value in (0, 1):
        return dx if exponent.value else None
    else:
        lowered = base if exponent.value == 2 else power(base, number(exponent.value - 1))
    return chain(mul, exponent, lowered, dx)
