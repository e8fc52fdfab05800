"""Print array steps as one Python function."""

import keyword
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import count

from matcalc.errors import InputError
from matcalc.symbolic.compiling.libraries import LIBRARIES, Library
from matcalc.symbolic.compiling.scheduling import schedule
from matcalc.symbolic.expression.nodes import Node, Symbol, size_names_in, symbols_in, walk
from matcalc.symbolic.expression.sizes import Size, split_size
from matcalc.symbolic.expression.text import ATOM, POWER, PRODUCT, SUM, Printed, brief, within
from matcalc.symbolic.identifiers import MODULES

_TYPICAL_SIZE = 100
_LONGEST_INLINE = 56
_BINARY = {"add": "+", "sub": "-", "mul": "*", "div": "/", "matmul": "@"}
_CHEAP = ("symbol", "number", "size", "pi", "transpose", "align")


def exported(root: Node, symbols: Sequence[Symbol], library: str, name: str) -> str:
    """A stand-alone module with the function `name`, whose parameters are `symbols`."""
    if library not in LIBRARIES:
        raise InputError(f"Code is written for {', '.join(LIBRARIES)}; not for {library!r}.")
    if (
        not (isinstance(name, str) and name.isidentifier())
        or keyword.iskeyword(name)
        or name in MODULES
    ):
        raise InputError(f"name must be a Python identifier such as 'gradient', not {name!r}.")
    program = schedule(root, defaultdict(lambda: _TYPICAL_SIZE))
    writer = _Writer(LIBRARIES[library], {found.name for found in symbols} | size_names_in(root))
    body = writer.body(program)
    needed, setup = symbols_in(root), []
    free_sizes = []
    for size in sorted(writer.sizes):
        carrier = next((found for found in (*needed, *symbols) if size in found.shape), None)
        if carrier is None:
            free_sizes.append(size)
        else:
            needed.append(carrier)
            setup.append(f"{size} = {carrier.name}.shape[{carrier.shape.index(size)}]")
    if library == "torch":
        arrays = [found.name for found in needed if found.shape]
        like = f", dtype={arrays[0]}.dtype" if arrays else ""
        scalars = dict.fromkeys(found.name for found in needed if not found.shape)
        setup += [
            f"{scalar} = torch.as_tensor({scalar}{like or ', dtype=torch.float64'})"
            for scalar in scalars
        ]
    setup += writer.like_definition(max(needed, key=lambda found: len(found.shape), default=None))
    if library == "jax" and any(node.op in ("matmul", "einsum") for node in walk(program)):
        body = ['with jax.default_matmul_precision("highest"):', *(f"    {line}" for line in body)]
    parameters = [found.name for found in symbols if found in needed] + free_sizes
    parameters += [f"{found.name}=None" for found in symbols if found not in needed]
    summary = brief(root, 88).replace('"', "'")
    function = _function(name, parameters, [f'"""{summary}"""', *writer.helpers(), *setup, *body])
    return f"{LIBRARIES[library].imports}\n\n\n{function}"


def kernel_source(root: Node, sizes: Mapping[str, int]) -> str:
    """A JAX module with the function `kernel` of the symbols in `root`, for these sizes."""
    symbols = symbols_in(root)
    names = [found.name for found in symbols]
    writer = _Writer(LIBRARIES["jax"], {*names, *sizes})
    body = writer.body(schedule(root, sizes))
    setup = [f"{name} = {sizes[name]}" for name in sorted(writer.sizes)]
    setup += writer.like_definition(symbols[0] if symbols else None)
    return f"{LIBRARIES['jax'].imports}\n" + _function(
        "kernel", names, [*writer.helpers(), *setup, *body]
    )


def _function(name: str, parameters: Iterable[str], lines: Iterable[str]) -> str:
    return (
        f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"
    )


class _Writer:
    """Prints steps, and notes the sizes, helpers and dtype that the lines turn out to need."""

    def __init__(self, library: Library, taken: set[str]) -> None:
        self._library, self._taken = library, taken
        self._like = next(self._fresh("like", ""))
        self._uses_like = False
        self._helpers: dict[str, str] = {}
        self.sizes: set[str] = set()

    def _fresh(self, stem: str, first: str = "1") -> Iterator[str]:
        names = (f"{stem}{first if index == 1 else index}" for index in count(1))
        return (name for name in names if name not in self._taken)

    def like_definition(self, argument: Symbol | None) -> list[str]:
        if not self._uses_like:
            return []
        return [f"{self._like} = {self._library.like.format(argument.name) if argument else '{}'}"]

    def helpers(self) -> list[str]:
        return [f"\n{text.format(xp=self._library.module)}\n" for text in self._helpers.values()]

    def body(self, root: Node) -> list[str]:
        program = list(walk(root))
        uses = Counter(arg for node in program for arg in node.args)
        for node in reversed(program):
            if node.op in _CHEAP and node.args and uses[node] > 1:
                uses[node.args[0]] += 1
        names, lines = self._fresh("t"), []
        done: dict[Node, Printed] = {}
        for node in program:
            done[node] = printed = self._print(node, [done[arg] for arg in node.args])
            shared = uses[node] > 1 and node.op not in _CHEAP and not printed.text.isidentifier()
            if node != root and (shared or len(printed.text) > _LONGEST_INLINE):
                done[node] = Printed(next(names))
                lines.append(f"{done[node].text} = {printed.text}")
        # A result must not be a view of the caller's array.
        view = all(
            node.op in ("symbol", "transpose", "permute", "diagonal", "reshape") for node in program
        )
        return [*lines, f"return {'1.0 * ' * view}{done[root].text}"]

    def _size(self, size: Size) -> str:
        self.sizes.update(split_size(size)[1])
        return str(size).replace("*", " * ")

    def _print(self, node: Node, args: list[Printed]) -> Printed:
        match node.op:
            case "symbol":
                return Printed(node.detail.name)
            case "number":
                return Printed(_number(node.detail))
            case "size":
                return Printed(self._size(node.detail))
            case "pi":
                return Printed(f"{self._library.module}.pi")
            case "neg":
                return Printed(f"-{within(args[0], POWER)}", PRODUCT)
            case "transpose":
                return Printed(f"{within(args[0], ATOM)}.T")
            case "align":
                index = ", ".join(":" if present else "None" for present in node.detail)
                return Printed(f"{within(args[0], ATOM)}[{index}]")
            case "power":
                return Printed(f"{within(args[0], ATOM)} ** {_number(node.detail)}", POWER)
            case "add" | "sub":
                return Printed(f"{args[0].text} {_BINARY[node.op]} {within(args[1], PRODUCT)}", SUM)
            case "mul" | "div" | "matmul":
                # * and @ bind alike in Python, so a mixture gets brackets for the reader's sake.
                mixed = (node.op == "matmul") != (node.args[0].op == "matmul")
                left = within(args[0], POWER if mixed else PRODUCT)
                return Printed(f"{left} {_BINARY[node.op]} {within(args[1], POWER)}", PRODUCT)
        return self._call(node, args)

    def _call(self, node: Node, args: list[Printed]) -> Printed:
        template = self._library.templates[node.op]
        if template == "{0}":
            return args[0]
        if node.op in self._library.helpers:
            self._helpers[node.op] = self._library.helpers[node.op]
        fields = {
            "xp": self._library.module,
            "args": ", ".join(arg.text for arg in args),
            "atom": within(args[0], ATOM) if args else "",
            "detail": node.detail,
            "axis": "" if node.detail is None else f", axis={node.detail}",
            "all": tuple(range(node.args[0].ndim)) if args and node.detail is None else node.detail,
            "like": f", **{self._like}" if self._library.like else "",
        }
        self._uses_like |= "{like}" in template and bool(self._library.like)
        if "{shape}" in template:
            fields["shape"] = f"({', '.join(map(self._size, node.shape))}{',' * (node.ndim == 1)})"
        if "{size}" in template:
            fields |= {"size": self._size(node.shape[0]), "last": self._size(node.shape[-1])}
        text = template.format(*(arg.text for arg in args), **fields)
        return Printed(text, SUM if node.op == "broadcast" else PRODUCT if text[0] == "-" else ATOM)


def _number(value: Fraction) -> str:
    return str(value) if value.denominator == 1 and value < 2**31 else repr(float(value))
