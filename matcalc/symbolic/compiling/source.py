"""Print a plan as one Python function."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import count

from matcalc.symbolic.compiling.libraries import LIBRARIES, Library
from matcalc.symbolic.compiling.promotion import with_promotions
from matcalc.symbolic.compiling.steps import VIEWS, is_python_number
from matcalc.symbolic.compiling.xla.bands import with_bands
from matcalc.symbolic.compiling.xla.barriers import with_barriers
from matcalc.symbolic.compiling.xla.layout import with_tensors_laid_out
from matcalc.symbolic.compiling.xla.peeling import with_ends_peeled
from matcalc.symbolic.expression.nodes import Node, Symbol, symbols_in, walk
from matcalc.symbolic.expression.sizes import Size, size_names, size_value
from matcalc.symbolic.expression.spans import Limit, Part
from matcalc.symbolic.expression.text import (
    ATOM,
    NEGATION,
    POWER,
    PRODUCT,
    SUM,
    Printed,
    brief,
    within,
)
from matcalc.symbolic.functions import FUNCTIONS

_LONGEST_INLINE = 56  # A longer expression gets a variable of its own.
_BINARY = {"add": "+", "sub": "-", "mul": "*", "div": "/", "matmul": "@"}
_CHEAP = ("symbol", "number", "size", "pi", "transpose", "align")  # Repeated, and not named.


def kernel_source(steps: Node, sizes: Mapping[str, int]) -> str:
    """A JAX module with the function `kernel(like, *symbols)`, where like is {"dtype": ...}."""
    names = [found.name for found in symbols_in(steps)]
    writer = Writer(LIBRARIES["jax"], set(names), sizes)
    for for_xla in (with_bands, with_ends_peeled, with_tensors_laid_out):
        steps = for_xla(steps, sizes)
    return writer.module("kernel", [writer.like, *names], writer.body(steps))


class Writer:
    """Prints steps, and notes the sizes and helpers that the lines turn out to need."""

    def __init__(
        self, library: Library, taken: set[str], known_sizes: Mapping[str, int] | None = None
    ) -> None:
        self._library, self._taken, self._known_sizes = library, taken, known_sizes
        self.like = "_like" if "like" in taken else "like"
        self.helpers: dict[str, None] = {}
        self.sizes: set[str] = set()

    def module(self, name: str, parameters: Iterable[str], lines: Iterable[str]) -> str:
        function = f"def {name}({', '.join(parameters)}):\n"
        function += textwrap.indent("\n".join(lines), "    ")
        return "\n\n\n".join([self._library.imports, *self.helpers, function]) + "\n"

    def conversions(self, arguments: Sequence[Symbol]) -> list[str]:
        """Lines that bring all arguments to one floating-point precision."""
        if not self._library.working_type:
            return [f'{self.like} = {{"dtype": float}}']
        self.helpers[self._library.working_type.strip()] = None
        reals = (f'getattr({x.name}, "real", 0.0)' if x.is_complex else x.name for x in arguments)
        lines = [f"{self.like} = _working_type({', '.join(reals)})"]
        for name, *_, is_complex in arguments:
            dtype = (
                f", dtype=(1j * {self._as_array('1')}).dtype" if is_complex else f", **{self.like}"
            )
            array = self._library.templates["array"].format(
                name, xp=self._library.module, like=dtype
            )
            lines.append(f"{name} = {array}")
        return lines

    def _as_array(self, text: str) -> str:
        template = self._library.templates["array"]
        return template.format(text, xp=self._library.module, like=f", **{self.like}")

    def body(self, root: Node) -> list[str]:
        """Lines that compute and return a plan, with a variable for each shared or long step."""
        root = with_promotions(root)
        root = with_barriers(root) if "barrier" in self._library.templates else root
        program = list(walk(root))
        uses = Counter(arg for node in program for arg in node.args)
        for node in reversed(program):  # Repeating a cheap step repeats its operand.
            if node.op in _CHEAP and node.args and uses[node] > 1:
                uses[node.args[0]] += 1
        names = (name for name in map("t{}".format, count(1)) if name not in self._taken)
        lines = []
        done: dict[Node, Printed] = {}
        for node in program:
            done[node] = printed = self._print(node, [done[arg] for arg in node.args])
            if printed.text.isidentifier() or is_python_number(node) or node == root:
                continue
            if (uses[node] > 1 and node.op not in _CHEAP) or len(printed.text) > _LONGEST_INLINE:
                done[node] = Printed(next(names))
                lines.append(f"{done[node].text} = {printed.text}")
        results = root.args if root.op == "results" else [root]
        # A result must not be a view of the caller's array.
        texts = ["1.0 * " * all(x.op in VIEWS for x in walk(y)) + done[y].text for y in results]
        return [*lines, f"return {(root.detail if root.op == 'results' else '{}').format(*texts)}"]

    def guard(self, limit: Limit) -> list[str]:
        """Lines that refuse sizes at which a slice is out of range. Python would cut it short."""
        test = f"if {self._size(limit.low)} > {self._size(limit.high)}:"
        return [test, f"    raise ValueError({f'{brief(limit.node)} is out of range.'!r})"]

    def _size(self, size: Size) -> str:
        if self._known_sizes is not None:
            return str(size_value(size, self._known_sizes))
        self.sizes.update(size_names(size))
        return re.sub(r"(?<=.)[-+*]", r" \g<0> ", str(size))

    def _print(self, node: Node, args: list[Printed]) -> Printed:
        match node.op:
            case "symbol":
                return Printed(node.detail.name)
            case "number":
                return Printed(_number(node.detail))
            case "size":
                text = self._size(node.detail)
                if text.isdecimal():
                    return Printed(_number(Fraction(text)))
                return Printed(text if text.isidentifier() else f"(1.0 * {text})")
            case "results":
                return Printed("")
            case "pi":
                return Printed(f"{self._library.module}.pi")
            case "neg":
                return Printed(f"-{within(args[0], POWER)}", PRODUCT)
            case "transpose":
                return Printed(f"{within(args[0], ATOM)}.T")
            case "align":
                index = ", ".join(":" if present else "None" for present in node.detail)
                return Printed(f"{within(args[0], ATOM)}[{index}]")
            case "pow":
                return Printed(f"{within(args[0], ATOM)} ** {within(args[1], ATOM)}", POWER)
            case "compare":
                return Printed(f"{args[0].text} {node.detail} {args[1].text}", SUM)
            case "add" | "sub":
                right = within(args[1], NEGATION)
                return Printed(f"{args[0].text} {_BINARY[node.op]} {right}", SUM)
            case "mul" | "div" | "matmul" if node.op not in self._library.templates:
                # * and @ bind alike in Python, so a mixture gets brackets for the reader's sake.
                mixed = (node.op == "matmul") != (node.args[0].op == "matmul")
                left = within(args[0], POWER if mixed else PRODUCT)
                return Printed(f"{left} {_BINARY[node.op]} {within(args[1], POWER)}", PRODUCT)
        return self._call(node, args)

    def _template(self, op: str) -> str:
        library = self._library
        if op in library.templates:
            return library.templates[op]
        function = FUNCTIONS[op]
        if helper := function.helpers.get(library.name, function.helpers.get("")):
            self.helpers[helper.replace("{xp}", library.module).strip()] = None
        return function.source.get(library.name) or function.source[""]

    def _call(self, node: Node, args: list[Printed]) -> Printed:
        """A step printed from its template, whose fields `libraries` lists."""
        template = self._template(node.op)
        if template == "{0}":
            return args[0]
        texts = [arg.text for arg in args]
        arrays = (
            self._as_array(text) if is_python_number(arg) else text
            for arg, text in zip(node.args, texts, strict=True)
        )
        detail = node.detail
        all_axes = tuple(range(node.args[0].ndim)) if args else ()
        fields = {
            "xp": self._library.module,
            "args": ", ".join(texts),
            "arrays": ", ".join(arrays),
            "atom": within(args[0], ATOM) if args else "",
            "others": ", ".join(texts[1:]),
            "rest": ", ".join(texts[2:]),
            "detail": detail.source(self._size) if isinstance(detail, Part) else detail,
            "detail_or_0": detail or 0,
            "axis": "" if node.detail is None else f", axis={node.detail}",
            "axes": (all_axes if all_axes[1:] else 0) if node.detail is None else node.detail,
            "like": f", **{self.like}",
        }
        if "{shape}" in template:
            fields["shape"] = f"({', '.join(map(self._size, node.shape))}{',' * (node.ndim == 1)})"
        if "{size}" in template:
            fields["size"] = self._size(node.shape[0])
        return Printed(template.format(*texts, **fields))


def _number(value: Fraction) -> str:
    """A literal. An integer beyond int32 is written as a float, since JAX would refuse it."""
    return str(value) if value.denominator == 1 and value < 2**31 else repr(float(value))
