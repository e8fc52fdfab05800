"""An objective as a function of one flat real vector, with its derivatives."""

from dataclasses import dataclass, field
from itertools import accumulate

import jax
import jax.numpy as jnp

from matcalc.arrays import Array
from matcalc.optimize.objectives import FormulaKernels, FunctionKernels, Values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """The objective as a function of the entries of all its variables, in one vector.

    A complex variable gives its real parts, and then its imaginary parts.
    """

    start: Values
    others: Values
    kernels: FormulaKernels | FunctionKernels = field(metadata={"static": True})

    def split(self, x: Array) -> Values:
        """The variables in a vector, or along the last axis of a stack of vectors."""
        leaves, structure = jax.tree.flatten(self.start)
        lengths = [leaf.size * (1 + _is_complex(leaf)) for leaf in leaves]

        def variable(leaf: Array, length: int, end: int) -> Array:
            part = x[..., end - length : end]
            if _is_complex(leaf):
                part = part[..., : leaf.size] + 1j * part[..., leaf.size :]
            return part.reshape(x.shape[:-1] + leaf.shape)

        return jax.tree.unflatten(structure, map(variable, leaves, lengths, accumulate(lengths)))

    def variables(self, x: Array) -> Values:
        """The variables at x. A symmetric or Hermitian one is exactly so."""
        return self.kernels.constrained(self.split(x))

    def value(self, x: Array) -> Array:
        return self.kernels.value(self.variables(x), self.others).astype(x.dtype)

    def gradient(self, x: Array) -> Array:
        return flattened(self.kernels.gradient(self.variables(x), self.others))

    def hessian(self, x: Array) -> Array:
        derived = self.kernels.hessian(self.variables(x), self.others)
        return jax.jacfwd(self.gradient)(x) if derived is None else derived.reshape(len(x), -1)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        return self.value(x), self.gradient(x)


def _is_complex(array: Array) -> bool:
    return array.dtype.kind == "c"


def flattened(values: Values) -> Array:
    """The entries of all the arrays, in one real vector."""
    leaves = jax.tree.leaves(values)
    parts = (part for v in leaves for part in ((v.real, v.imag) if _is_complex(v) else (v,)))
    return jnp.concatenate([jnp.ravel(part) for part in parts])
