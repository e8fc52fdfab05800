"""Walk the syntax tree of Python text, giving each part its value as an array."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node, postorder
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import calls, vocabulary
from matcalc.symbolic.reading.dialect import MODULE, Dialect
from matcalc.symbolic.reading.python import arrays, library
from matcalc.symbolic.reading.python.arrays import Array, of_node
from matcalc.symbolic.reading.python.library import Call, Value, as_array
from matcalc.symbolic.reading.reader import Mention, Reader
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source

_OPERATORS: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: ops.add,
    ast.Sub: ops.sub,
    ast.Mult: ops.mul,
    ast.Div: ops.div,
    ast.Pow: ops.power,
    ast.Lt: partial(apply, "less"),
    ast.LtE: partial(apply, "less_equal"),
    ast.Gt: partial(apply, "greater"),
    ast.GtE: partial(apply, "greater_equal"),
    ast.Eq: partial(apply, "equal"),
    ast.NotEq: partial(apply, "not_equal"),
}
_LIBRARIES = {"np": "numpy", "jnp": "jax", "sp": "scipy", "special": "scipy", "F": "torch"}
_LIBRARIES |= {name: name for name in ("numpy", "jax", "torch", "scipy", "math")}
_NOT_READ = (
    "This Python construct is not part of a formula. Use symbols, numbers, + - * / ** @, .T and "
    "functions such as np.sum."
)


def python_reader(
    source: Source, body: Source, definitions: Mapping[str, Source], scope: Scope
) -> "PythonReader | None":
    """A reader for the text, or None if it is not Python, as `2(x + y) @ z` and `x^2` are not."""
    places: dict[ast.AST, tuple[int, str]] = {}
    trees = [_parsed(part, places) for part in (body, *definitions.values())]
    if not (parsed := [tree for tree in trees if tree]) or len(parsed) < len(trees):
        return None
    return PythonReader(
        source, scope, parsed[0], dict(zip(definitions, parsed[1:], strict=True)), places
    )


def _parsed(source: Source, places: dict[ast.AST, tuple[int, str]]) -> ast.expr | None:
    """The tree of one expression. `places` gets each node's place, and a number's digits."""
    source = source.rewrite(r"\blambda\b", ["lam"]).rewrite("\n", [" "])
    if re.search(r"[\\^|]|\d(?:if|in|is|or|and|not|else|for)", source.text):
        return None
    try:
        tree = ast.parse(source.text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):  # The last two mean deep nesting.
        return None
    positions = [i for i, sign in enumerate(source.text + " ") for _ in sign.encode()]  # By byte.
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.expr)):
        if isinstance(node, ast.Set) or (isinstance(node, ast.Call) and _is_product(node.func)):
            return None
        start, end = positions[node.col_offset], positions[node.end_col_offset or 0]
        digits = source.text[start:end] if isinstance(node, ast.Constant) else ""
        # A message points at an operator or a method, or else at the start.
        method = node.func if isinstance(node, ast.Call) else node
        left = getattr(node, "left", None) or getattr(method, "value", None)
        if isinstance(left, ast.expr):
            start = positions[left.end_col_offset or 0]
            while source.text[start] in " ).":
                start += 1
        places[node] = source.origins[start], digits
    return tree


def _is_product(called: ast.expr) -> bool:
    """Whether what stands before a bracket is a factor, as in 2(x + y) or A(x + y)."""
    if isinstance(called, ast.Name):
        return vocabulary.is_conventional(canonical_name(called.id))
    return not isinstance(called, ast.Attribute) or called.attr in ("T", "mT")


class PythonReader(Reader):
    def __init__(
        self,
        source: Source,
        scope: Scope,
        body: ast.expr,
        definitions: dict[str, ast.expr],
        places: dict[ast.AST, tuple[int, str]],
    ) -> None:
        at = {name: places[tree][0] for name, tree in definitions.items()}
        super().__init__(source, Dialect.PYTHON, scope, at)
        self._body, self._trees, self._places = body, definitions, places
        self._nodes = list(postorder(body, self._parts))
        named = {self._library(node) for node in places} - {None, "", "math", "scipy"}
        self._methods_from = named.pop() if len(named) == 1 else ""  # Whose arrays these are.
        self._summands = {
            operand
            for node in self._nodes
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
            for operand in (node.left, node.right)
        }

    def _library(self, node: ast.AST) -> str | None:
        """The library that an attribute such as np.linalg.norm is from; None if it is a method."""
        last = None
        while isinstance(node, ast.Attribute):
            last, node = node.attr, node.value
        if not (last and isinstance(node, ast.Name) and re.match(MODULE, f"{node.id}.{last}")):
            return None
        if not self.is_undeclared(node.id):
            return None
        return "scipy" if last == "scipy" else _LIBRARIES.get(node.id, "")

    def _parts(self, node: ast.expr) -> list[ast.expr]:
        """The parts of `node` whose values it needs."""
        match node:
            case ast.Name(id=word) if canonical_name(word) in self._trees:
                return [self._trees[canonical_name(word)]]
            case ast.BinOp():
                return [node.left, node.right]
            case ast.Compare():
                return [node.left, *node.comparators]
            case ast.UnaryOp():
                return [node.operand]
            case ast.Call(func=function):
                receiver = self._parts(function) if isinstance(function, ast.Attribute) else []
                return [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]
            case ast.Attribute() if self._library(node) is not None:
                return []
            case ast.Attribute() | ast.Subscript():
                return [node.value]
            case ast.Tuple():
                return node.elts
        return []

    def mentions(self) -> Iterator[Mention]:
        def arithmetic(node: ast.expr) -> list[ast.expr]:
            return self._parts(node) if isinstance(node, ast.BinOp | ast.Tuple) else []

        sizes: set[ast.expr] = set()
        for call in (node for node in self._nodes if isinstance(node, ast.Call)):
            name = vocabulary.function_named(_word(call)) or ""
            for size in call.args[calls.SIZE_ARGUMENTS.get(name, len(call.args)) :]:
                sizes.update(postorder(size, arithmetic))
        for node in (node for node in self._nodes if isinstance(node, ast.Name)):
            self.at = self._places[node][0]
            yield from (Mention(name, self.at, node in sizes) for name in self._names(node))

    def _names(self, node: ast.Name) -> list[str]:
        """The symbol that a word names, or the two whose product it is, as in `Ax - b`."""
        word, name = node.id, canonical_name(node.id)
        if name in ("pi", "inf") and self.is_undeclared(name):
            return []
        if not self.is_undeclared(name) or vocabulary.is_conventional(name):
            return [name]
        if node in self._summands and re.fullmatch("[A-Z][a-zα-ω]", word):
            return [canonical_name(letter) for letter in word]
        if len(vocabulary.stem(name)) == 2 and not vocabulary.function_named(name):
            raise ParseError(
                f"In code, {word} could be one symbol or a product. Declare it, as in "
                f'{word}="matrix", or write {word[0]} @ {word[1:]}.'
            )
        raise vocabulary.unknown_word(word, self.known_names, called=False)

    def build(self) -> Node:
        done: dict[ast.expr, Value] = {}
        self._booleans: set[ast.expr] = set()
        self._rows: set[ast.expr] = set()  # Vectors that their author sees as rows.
        for node in self._nodes:
            self.at, parts = self._places[node][0], self._parts(node)
            args = self.values_of(parts, done)
            self._refuse_surprises(node, parts, args)
            done[node] = self._inferring(partial(self._value, node), args)
        root = self._inferring(lambda x: as_array(x).whole(), [done[self._body]])
        self.refuse_doubtful_total(root, "np.{}({}, axis=0)")
        return root

    def _inferring(self, operation: Callable[..., Any], args: list[Value]) -> Any:
        """Apply an operation to values, inferring the sizes that it needs to be equal."""

        def build(*fresh: Node) -> Any:
            operands = iter(fresh)
            return operation(
                *(x._replace(node=next(operands)) if isinstance(x, Array) else x for x in args)
            )

        return self.apply(build, *(x.node for x in args if isinstance(x, Array)))

    def _refuse_surprises(self, node: ast.expr, parts: list[ast.expr], args: list[Value]) -> None:
        """Refuse code that NumPy runs, but not as its author is likely to expect."""
        operator = getattr(node, "op", None)
        word = _word(node) if isinstance(node, ast.Call) else ""
        ranks = [x.ndim if isinstance(x, Array) else None for x in args]
        is_product = isinstance(operator, ast.MatMult) or word in ("dot", "matmul")
        if (
            is_product
            and ranks == [1, 1]
            and _is_transpose(parts[1])
            and parts[0] not in self._rows
        ):
            calls.refuse_vector_times_its_transpose()
        if _is_transpose(node) or (is_product and ranks == [1, 2]):
            self._rows.add(node)
        if isinstance(node, ast.Compare):
            self._booleans.add(node)
        elif parts and self._booleans.issuperset(parts):
            if parts[1:] and not isinstance(operator, ast.Mult):
                raise ParseError(
                    "On booleans NumPy computes logic. Write 1.0 * (a > b) for a number."
                )
            if not word or word in library.KEEP_DTYPE:
                self._booleans.add(node)
        match node:
            case ast.BinOp(ast.Name("e"), ast.Pow(), _) if self.is_undeclared("e"):
                if as_array(args[1]).node.value is None:
                    self.refuse_power_of_e(self.at)

    def _value(self, node: ast.expr, *args: Value) -> Value:
        match node:
            case ast.Constant(value=bool() | None | str() as value):
                return value
            case ast.Constant() if re.fullmatch(r"[\d_.eE+-]+", digits := self._places[node][1]):
                if digits != "...":
                    return of_node(nodes.number(vocabulary.exact_number(digits.replace("_", ""))))
            case ast.Name():
                return args[0] if args else self._symbol(node)
            case ast.UnaryOp(op=ast.USub()):
                return arrays.entrywise(ops.neg, as_array(args[0]))
            case ast.UnaryOp(op=ast.UAdd()):
                return as_array(args[0])
            case ast.BinOp(op=ast.MatMult()):
                return arrays.matmul(*map(as_array, args))
            case ast.BinOp(left=ast.Attribute(attr="e"), op=ast.Pow()):
                return arrays.entrywise(partial(apply, "exp"), as_array(args[1]))
            case ast.BinOp(op=operator) | ast.Compare(ops=[operator]) if (
                type(operator) in _OPERATORS
            ):
                return arrays.entrywise(_OPERATORS[type(operator)], *map(as_array, args))
            case ast.Tuple():
                return args
            case ast.Attribute():
                return _attribute(node.attr, *args)
            case ast.Subscript():
                return _subscript(args[0], node.slice)
            case ast.Call():
                return self._call(node, list(args))
        raise ParseError(_NOT_READ)

    def _symbol(self, node: ast.Name) -> Value:
        match self._names(node):
            case []:
                return _attribute(canonical_name(node.id))
            case ["I"] if self.is_undeclared("I"):
                return of_node(nodes.eye(self.inferred_size(node, self.at)))
            case [name]:
                return of_node(self.scope.node(name))
            case names:
                return self._inferring(arrays.matmul, [of_node(self.scope.node(n)) for n in names])

    def _call(self, node: ast.Call, args: list[Value]) -> Value:
        word, origin = _word(node), self._library(node.func)
        is_method = isinstance(node.func, ast.Attribute) and origin is None
        call = Call(word, (self._methods_from if is_method else origin) or "", is_method)
        if (function := library.function_for(call)) is None:
            raise vocabulary.unknown_word(word, self.known_names, called=True)
        count = len(args) - len(node.keywords)
        keywords = {str(k.arg): value for k, value in zip(node.keywords, args[count:], strict=True)}
        result = library.called(function, word, args[:count], keywords)
        if isinstance(node.func, ast.Name) and word == "sum" and len(args) == 1:
            self.plain_totals[as_array(result).node] = self.at
        return result


def _is_transpose(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "T"


def _word(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _attribute(name: str, *receiver: Value) -> Value:
    match name, receiver:
        case "pi", ():
            return of_node(nodes.PI)
        case "e", ():
            return of_node(apply("exp", nodes.ONE))
        case "inf", ():
            return name
        case "logabsdet", [(str(), Array() as logarithm)]:
            return logarithm
        case "T" | "mT" | "shape" | "size", [Array() as array]:
            function = library.function_for(Call(name, "numpy", is_method=False))
            return function and function(array)
    raise ParseError(_NOT_READ)


def _subscript(value: Value, index: ast.expr) -> Value:
    """An item of a tuple such as a shape, or an array with axes added."""
    match index:
        case ast.Constant(int(place)) | ast.UnaryOp(ast.USub(), ast.Constant(int(place))):
            place = -place if isinstance(index, ast.UnaryOp) else place
            if type(value) is tuple and -len(value) <= place < len(value):
                return value[place]
    items = [_index_item(item) for item in getattr(index, "elts", [index])]
    if not isinstance(value, Array) or "" in items or isinstance(index, ast.List):
        raise ParseError(
            "Indices and slices are not read. Make the part a symbol of its own, or pick it out "
            "with a product such as a @ x."
        )
    spare = value.ndim - items.count(":")
    if spare < 0 or items.count("...") > 1:
        raise ParseError(f"There are too many indices for {brief(value.node)}.")
    signs = "".join(items).replace("...", ":" * spare)
    for axis in (axis for axis, sign in enumerate(signs) if sign == "+"):
        value = arrays.with_new_axis(value, axis)
    return value


def _index_item(item: ast.expr) -> str:
    """A sign for a whole axis, for all remaining axes or for a new one; "" for anything else."""
    match item:
        case ast.Slice(None, None, None):
            return ":"
        case ast.Constant(None) | ast.Attribute(attr="newaxis") | ast.Name("newaxis"):
            return "+"
    return "..." if isinstance(item, ast.Constant) and item.value is Ellipsis else ""
