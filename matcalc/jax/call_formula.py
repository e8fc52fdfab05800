"""One call of a function, read as a formula of the arguments that it is differentiated by."""

from collections.abc import Sequence
from typing import Any

from matcalc.jax.recording import Recording, Request
from matcalc.symbolic.expression.nodes import Node, Symbol, symbols_in
from matcalc.symbolic.reading.jaxprs.graph import Graph, Unreadable, Value, ancestors, run
from matcalc.symbolic.reading.jaxprs.naming import constant_names, named_leaves, parameter_names
from matcalc.symbolic.reading.jaxprs.reader import Reader

MAX_OPERATIONS = 400
"""Reading and planning take about 5 ms an operation, so a longer function is left to JAX."""


class CallFormula:
    """A recorded call as expressions in the symbols `variables`.

    `roots` has one for each leaf of the value, and `for_aux` those that the auxiliary data need.
    With `named`, symbols get the user's names. Otherwise they are numbered, so that equal programs
    share a compiled kernel.
    """

    def __init__(self, recording: Recording, named: bool = False) -> None:
        self.recording, self.dtype = recording, recording.dtype
        self.graph = Graph(recording.jaxpr, MAX_OPERATIONS)
        results = self.graph.outputs[: recording.value_count]
        self._aux = self.graph.outputs[len(results) :]
        if not results or any(x.dtype != self.dtype or 0 in x.shape for x in results):
            raise Unreadable(f"The function's value is not made of {self.dtype} arrays.")
        names = (
            _names(recording.request, self.graph) if named else (["x"] * len(recording.leaves), {})
        )
        self.reader = Reader(self.graph, results, self.dtype, *names)
        self.variables = self.reader.inputs
        # JAX computes the auxiliary data, from intermediate values that the kernel returns.
        self._shared = [x for x in self.reader.frontier(self._aux) if x.step]
        found = self.reader.expressions([*results, *self._shared])
        self.roots, self.for_aux = found[: len(results)], found[len(results) :]

    @property
    def symbols(self) -> list[Symbol]:
        return symbols_in(Node("results", self.roots))

    @property
    def parts_needing_jacobian(self) -> list[Symbol]:
        """The parts that JAX must differentiate, and that are neither entrywise nor affine."""
        return [x for x in self.symbols if x in self.reader.differentiated - self.reader.affine]

    @property
    def asks_for_precision(self) -> bool:
        steps = (x.step for x in ancestors(self.graph.outputs) if x.step)
        return any(step.eqn.params.get("precision") is not None for step in steps)

    def values(self, symbols: Sequence[Symbol]) -> dict[Symbol, Any]:
        """What each symbol stands for in this call."""
        known = self.reader.bound(symbols)
        known |= {
            x.name: leaf for x, leaf in zip(self.variables, self.recording.leaves, strict=True)
        }
        return {found: known[found.name] for found in symbols}

    def with_aux(self, result: Any, shared: Sequence[Any]) -> Any:
        """The result and any auxiliary data, given the values of `for_aux`."""
        given = dict(zip(self.graph.inputs, self.recording.leaves, strict=True))
        given |= {x: array.astype(x.dtype) for x, array in zip(self._shared, shared, strict=True)}
        return self.recording.with_aux(result, run(self._aux, given))


def _names(call: Request, graph: Graph) -> tuple[list[str], dict[Value, str]]:
    """The user's names for the graph's inputs, and for its constants."""
    parameters = parameter_names(call.fun, len(call.args))
    names = [name for k in call.positions for name, _ in named_leaves(parameters[k], call.args[k])]
    others = dict(zip(parameters, call.args, strict=True)) | dict(call.kwargs)
    return names, constant_names(graph, call.fun, others)
