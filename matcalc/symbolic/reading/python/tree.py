"""Walk the syntax tree of Python text, giving each part its value as an array."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import jax

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.indices import index
from matcalc.symbolic.expression.nodes import Node, postorder
from matcalc.symbolic.functions import apply
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import calls, vocabulary
from matcalc.symbolic.reading.dialect import MODULE, Dialect
from matcalc.symbolic.reading.python import arguments, arrays, library, subscripts
from matcalc.symbolic.reading.python.arguments import Call, Value, as_array
from matcalc.symbolic.reading.python.arrays import Array, of_node
from matcalc.symbolic.reading.python.loops import Loop
from matcalc.symbolic.reading.python.parsing import parsed
from matcalc.symbolic.reading.reader import Mention, Reader
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source, point
from matcalc.symbolic.reading.spelling import spelled_name
from matcalc.symbolic.reading.statement import Statement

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
    source: Source, statements: Sequence[Statement], scope: Scope
) -> "PythonReader | None":
    """A reader for the text, or None if it is not Python, as `2(x + y) @ z` and `x^2` are not."""
    places: dict[ast.AST, tuple[int, str]] = {}
    trees = [tree for line in statements if (tree := parsed(line.expression, places, scope))]
    if len(trees) < len(statements):
        return None
    return PythonReader(source, scope, statements, trees, places)


class PythonReader(Reader):
    """Reads the statements of a text that is Python code."""

    def __init__(
        self,
        source: Source,
        scope: Scope,
        statements: Sequence[Statement],
        trees: Sequence[ast.expr],
        places: dict[ast.AST, tuple[int, str]],
    ) -> None:
        targets = [spelled_name(line.target.text) if line.target else "" for line in statements]
        super().__init__(source, Dialect.PYTHON, scope, statements, targets)
        _require_plain_assignments(statements, trees)
        self._places = places
        self._loops: dict[ast.expr, list[Loop]] = {}  # Those of each comprehension.
        self._looping: dict[ast.expr, Loop] = {}  # The loop whose variable each name is.
        for node in (node for tree in trees for node in ast.walk(tree)):
            if isinstance(node, ast.GeneratorExp | ast.ListComp):
                self._add_loops(node)
        names = [[x for x in ast.walk(tree) if isinstance(x, ast.Name)] for tree in trees]
        uses: list[dict[ast.expr, str]] = [
            {x: canonical_name(x.id) for x in own if x not in self._looping} for own in names
        ]
        self._body = self.link(trees, uses)
        self._nodes = list(postorder(self._body, self.subtrees))
        self._reducing = {  # The comprehensions that are a sum's or a product's only argument.
            node.args[0]: _word(node)
            for node in self._nodes
            if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords
            if node.args[0] in self._loops and _word(node) in ("sum", "prod", "max", "min")
        }
        self._subscripts = {  # The number of subscripts on each array that has any.
            node.value: subscripts.axes_taken(node)
            for node in self._nodes
            if isinstance(node, ast.Subscript) and subscripts.positions_in(node)
        } | {
            row: 1 for loops in self._loops.values() for loop in loops for row in loop.rows.values()
        }
        named = {self._library(node) for node in places} - {None, "", "math", "scipy"}
        # If the text names one library, x.std() follows its conventions.
        self._method_library = named.pop() if len(named) == 1 else ""
        self._summands = {
            operand
            for node in self._nodes
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
            for operand in (node.left, node.right)
        }

    def _add_loops(self, node: ast.GeneratorExp | ast.ListComp) -> None:
        """Tie each loop variable in a comprehension to its loop. Inner loops shadow outer ones."""
        try:
            loops = self._loops[node] = [Loop.of(clause) for clause in node.generators]
        except ParseError as error:
            raise ParseError(point(self.source.typed, self._places[node][0], str(error))) from None
        for place, loop in enumerate(loops):
            for part in (node.elt, *loop.conditions, *node.generators[place + 1 :]):
                names = (name for name in ast.walk(part) if isinstance(name, ast.Name))
                self._looping |= {x: loop for x in names if x.id in (loop.counter, *loop.rows)}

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

    def subtrees(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Name(id=word) if node in self._looping:
                return [row for name, row in self._looping[node].rows.items() if name == word]
            case ast.Name() if node in self.links:
                return [self.links[node]]
            case ast.GeneratorExp() | ast.ListComp():
                own = ((*loop.limits, *loop.conditions) for loop in self._loops[node])
                return [node.elt, *chain.from_iterable(own)]
            case ast.IfExp():
                return [node.test, node.body, node.orelse]
            case ast.Subscript():
                return [node.value, *subscripts.positions_in(node)]
            case ast.BinOp():
                return [node.left, node.right]
            case ast.Compare():
                return [node.left, *node.comparators]
            case ast.UnaryOp():
                return [node.operand]
            case ast.Call(func=function):
                receiver = self.subtrees(function) if isinstance(function, ast.Attribute) else []
                return [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]
            case ast.Attribute() if self._library(node) is not None:
                return []
            case ast.Attribute():
                return [node.value]
            case ast.Tuple() | ast.List():
                return node.elts
        return []

    def mentions(self) -> Iterator[Mention]:
        def arithmetic(node: ast.expr) -> list[ast.expr]:
            return (
                self.subtrees(node) if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Tuple) else []
            )

        sizes = {
            x
            for node in self._nodes
            for size in self._sizes_in(node)
            for x in postorder(size, arithmetic)
        }
        for node in self._nodes:
            self.at = self._places[node][0]
            if isinstance(node, ast.Call) and (name := self._function_symbol(node)):
                yield Mention(name, self.at, is_called=True)
            elif (
                isinstance(node, ast.Name) and node not in self.links and node not in self._looping
            ):
                count = self._subscripts.get(node, 0)
                yield from (
                    Mention(name, self.at, node in sizes, count) for name in self._names(node)
                )

    def _sizes_in(self, node: ast.expr) -> list[ast.expr]:
        """The parts of `node` that are sizes: in eye(n), as a position, or as a loop's limit."""
        if isinstance(node, ast.Call):
            name = vocabulary.function_named(_word(node)) or ""
            return calls.size_arguments(name, node.args)
        if isinstance(node, ast.Subscript):
            return subscripts.positions_in(node)
        return [limit for loop in self._loops.get(node, ()) for limit in loop.limits]

    def _function_symbol(self, call: ast.Call) -> str | None:
        name = canonical_name(getattr(call.func, "id", "_"))
        return name if self.scope.is_called(name, self.scope.declared) else None

    def node_of(self, value: Any) -> Node | None:
        return value.node if isinstance(value, Array) else None

    def _names(self, node: ast.Name) -> list[str]:
        """The symbol that a word names, or the two whose product it is, as in `Ax - b`."""
        word, name = node.id, canonical_name(node.id)
        if name in ("pi", "inf", *arguments.FLOAT_TYPES) and self.is_undeclared(name):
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
        self.values = {}
        self._booleans: set[ast.expr] = set()  # The values whose dtype would be bool.
        self._rows: set[ast.expr] = set()  # Vectors that their author sees as rows.
        for node in self._nodes:
            self.at = self._places[node][0]
            parts = self.subtrees(node)
            args = self.values_of(parts)
            self._refuse_surprises(node, parts, args)
            if node in self._loops or node in self._looping or isinstance(node, ast.Subscript):
                self.values[node] = self._indexed(node, args)
            elif isinstance(node, ast.Call) and (name := self._function_symbol(node)):
                operands = [self._whole(arg) for arg in args]
                self.values[node] = of_node(self.unspecified(name, (), operands))
            else:
                self.values[node] = self._inferring(partial(self._value, node), args)
        root = self._whole(self.values[self._body])
        self.refuse_doubtful_total(root, "np.{}({}, axis=0)")
        return root

    def _whole(self, value: Value) -> Node:
        return self._inferring(lambda x: as_array(x).whole(), [value])

    def _indexed(self, node: ast.expr, args: list[Value]) -> Value:
        """A subscript, a loop's variable or a comprehension. Python's index i is our i − 1."""
        if isinstance(node, ast.Subscript):
            fresh = self._inferring(lambda value: value, args[:1])
            return subscripts.subscripted(node, fresh, args[1:], self.subscripted)
        if node in self._looping:
            counter = index(self._looping[node].name)
            return of_node(
                self.subscripted(self._whole(args[0]), [counter])
                if args
                else ops.sub(counter, nodes.ONE)
            )
        body, *parts = map(self._whole, args)
        operation = self._reducing.get(node, "array")
        if operation == "array" and len(self._loops[node]) > 1:
            raise ParseError("A list is read with one for. Nest two lists for a matrix.")
        for loop in reversed(self._loops[node]):
            count = len(loop.limits) + len(loop.conditions)
            parts, own = parts[: len(parts) - count], parts[len(parts) - count :]
            limits = own[: len(loop.limits)]
            counter = index(loop.name)
            conditions = [apply("greater", counter, limits[0] if limits[1:] else nodes.ZERO)]
            conditions += [apply("less_equal", counter, stop) for stop in limits[-1:]]
            body = self.bind_index(operation, loop.name, body, conditions + own[len(loop.limits) :])
        return of_node(body)

    def _inferring(self, operation: Callable[..., Any], args: list[Value]) -> Any:
        """Apply an operation to values, inferring the sizes that it needs to be equal."""
        leaves, structure = jax.tree.flatten(args, is_leaf=lambda x: isinstance(x, Array))

        def build(*fresh: Node) -> Any:
            operands = iter(fresh)
            values = [
                x._replace(node=next(operands)) if isinstance(x, Array) else x for x in leaves
            ]
            return operation(*jax.tree.unflatten(structure, values))

        return self.apply(build, *(x.node for x in leaves if isinstance(x, Array)))

    def _refuse_surprises(self, node: ast.expr, parts: list[ast.expr], args: list[Value]) -> None:
        """Refuse code that NumPy runs, but not as its author is likely to expect."""
        operator = getattr(node, "op", None)
        word = _word(node) if isinstance(node, ast.Call) else ""
        ranks = [x.ndim if isinstance(x, Array) else None for x in args]
        is_product = isinstance(operator, ast.MatMult) or word in ("dot", "matmul")
        looks_outer = is_product and ranks == [1, 1] and _is_transpose(parts[1])
        if looks_outer and parts[0] not in self._rows:
            calls.refuse_vector_times_its_transpose()
        if _is_transpose(node) or (is_product and ranks == [1, 2]):
            self._rows.add(node)
        if isinstance(node, ast.Compare):
            self._booleans.add(node)
        elif parts and self._booleans.issuperset(parts) and node not in self._loops:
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
            case ast.Constant(value=complex()):
                scale = _number(self._places[node][1][:-1])
                unit = nodes.IMAGINARY_UNIT
                return of_node(unit if scale == nodes.ONE else ops.mul(scale, unit))
            case ast.Constant() if re.fullmatch(r"[\d_.eE+-]+", digits := self._places[node][1]):
                if digits != "...":
                    return of_node(_number(digits))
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
            case ast.IfExp():
                return arrays.entrywise(partial(apply, "where"), *map(as_array, args))
            case ast.Tuple() | ast.List():
                return args
            case ast.Attribute():
                return _attribute(node.attr, *args)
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
                return of_node(self.scope.node(name, self._subscripts.get(node, 0)))
            case names:
                return self._inferring(arrays.matmul, [of_node(self.scope.node(n)) for n in names])

    def _call(self, node: ast.Call, args: list[Value]) -> Value:
        word, origin = _word(node), self._library(node.func)
        is_method = isinstance(node.func, ast.Attribute) and origin is None
        if isinstance(node.func, ast.Name):
            word = self.scope.aliases.get(canonical_name(word), word)
        word = word.lower() if vocabulary.function_named(word) else word  # As SymPy's Max.
        if node.args[:1] and node.args[0] in self._reducing and origin in (None, "", "math"):
            return args[0]  # Python's own sum only adds up the terms.
        call = Call(word, (self._method_library if is_method else origin) or "", is_method)
        if (function := library.function_for(call)) is None:
            raise vocabulary.unknown_word(word, self.known_names, called=True)
        count = len(args) - len(node.keywords)
        keywords = {str(k.arg): value for k, value in zip(node.keywords, args[count:], strict=True)}
        result = arguments.checked_call(function, word, args[:count], keywords)
        if isinstance(node.func, ast.Name) and word == "sum" and len(args) == 1:
            self.plain_totals[as_array(result).node] = self.at
        return result


def _number(digits: str) -> Node:
    return nodes.number(vocabulary.exact_number(digits.replace("_", "")))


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
        case _, () if name in ("inf", *arguments.FLOAT_TYPES):
            return name
        case "logabsdet", [(str(), Array() as logarithm)]:
            return logarithm
        case "H" | "mH", [Array() as array]:
            return _attribute("conj", _attribute("mT" if array.ndim > 1 else "T", array))
        case "T" | "mT" | "shape" | "size" | "real" | "imag" | "conj", [Array() as array]:
            function = library.function_for(Call(name, "numpy", is_method=False))
            return function and function(array)
    raise ParseError(_NOT_READ)


def _require_plain_assignments(statements: Sequence[Statement], trees: Sequence[ast.expr]) -> None:
    """Refuse `x[0] = ...`, and `+=` on an array with two names, which changes it under both."""
    aliased: set[str] = set()
    for line, tree in zip(statements[:-1], trees, strict=False):
        if not line.target or "[" in line.target.text:
            raise (line.target or line.expression).error(0, "A line must assign to a plain name.")
        name = line.target.text
        if line.is_update and name in aliased:
            message = f"In place, this also changes another name's array. Write {name} = ... ."
            raise line.target.error(0, message)
        aliased.discard(name)
        while isinstance(tree, ast.Subscript | ast.Attribute) and not _is_size(tree):  # A view.
            tree = tree.value
        if isinstance(tree, ast.Name):
            aliased |= {name, tree.id}


def _is_size(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("shape", "size")
