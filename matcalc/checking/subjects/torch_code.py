"""A function that returns PyTorch tensors. This file is imported only if PyTorch is."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from matcalc.checking.arguments import Point
from matcalc.checking.kinds import Kind
from matcalc.checking.libraries import from_numpy
from matcalc.checking.subjects.python_code import PythonSubject, output_leaves
from matcalc.checking.subjects.subject import Stated


class TorchSubject(PythonSubject):
    """A PyTorch function. Autograd is never the reference: a custom `Function` may be wrong."""

    def _tensor(self, i: int, array: np.ndarray) -> torch.Tensor:
        leaf = self.arguments.leaves[i]
        dtype = leaf.dtype if self.function.narrow else array.dtype
        return from_numpy(array.astype(dtype), "torch", leaf.given).detach()

    def _outputs(self, point: Point, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        # A clone is not a leaf of autograd's graph, so f may overwrite it.
        moved = {i: t.clone() for i, t in zip(self.arguments.variable, tensors, strict=True)}
        output = self.function(tuple(moved.get(i, v) for i, v in enumerate(point)))
        return [torch.as_tensor(leaf) for leaf in output_leaves(output)]

    @torch.inference_mode(False)
    def own_product(self, kind: Kind, point: Point, vector: list[np.ndarray]) -> Stated:
        variable = self.arguments.variable
        tensors = [self._tensor(i, point[i]) for i in variable]
        if kind.order == 1 and kind.vector == "inputs":
            with forward_ad.dual_level():
                tangents = map(self._tensor, variable, vector)
                duals = list(map(forward_ad.make_dual, tensors, tangents))
                pairs = [forward_ad.unpack_dual(y) for y in self._outputs(point, duals)]
                changes = [torch.zeros_like(y) if dy is None else dy for y, dy in pairs]
                return Stated(changes, [y for y, _ in pairs])
        with torch.enable_grad():
            outputs = values = self._outputs(point, [t.requires_grad_() for t in tensors])
            if kind.order == 2:
                outputs = _backward(values, [np.ones(values[0].shape)], tensors, again=True)
            return Stated(_backward(outputs, vector, tensors), values)


def _backward(
    outputs: list[torch.Tensor],
    cotangents: list[np.ndarray],
    inputs: list[torch.Tensor],
    again: bool = False,
) -> list[torch.Tensor]:
    """The VJP, without touching any `.grad`. With `again` it can be differentiated in turn."""
    pairs = [(y, g) for y, g in zip(outputs, cotangents, strict=True) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(tensor) for tensor in inputs]
    seeds = [torch.tensor(g).to(y) for y, g in pairs]
    options = {"create_graph": again, "allow_unused": True, "materialize_grads": True}
    return list(torch.autograd.grad([y for y, _ in pairs], inputs, seeds, **options))


@contextmanager
def restoring_buffers(objects: Iterable[Any]) -> Iterator[None]:
    """Put back the buffers, such as running statistics, of the modules among these objects."""
    roots = (value for value in objects if isinstance(value, torch.nn.Module))
    modules = {id(module): module for root in roots for module in root.modules()}
    saved = [
        (module, name, buffer, buffer.detach().clone())
        for module in modules.values()
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if not torch.nn.parameter.is_lazy(buffer)
    ]
    try:
        yield
    finally:
        for module, name, buffer, before in saved:
            setattr(module, name, buffer)
            if buffer.shape != before.shape or buffer.layout != torch.strided:
                buffer.data = before
            elif not torch.allclose(buffer, before, rtol=0, atol=0, equal_nan=True):
                buffer.data.copy_(before)


def with_parameters(f: Callable, keywords: Mapping[str, Any]) -> tuple[Callable, Mapping[str, Any]]:
    """If f is a module, make its trainable parameters one more keyword argument."""
    if not isinstance(module := f, torch.nn.Module):
        return f, keywords
    values = {name: p for name, p in module.named_parameters() if p.requires_grad}

    def call(*args: Any, parameters: dict[str, torch.Tensor], **keywords: Any) -> Any:
        # Running statistics are updated in copies.
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
        return torch.func.functional_call(module, {**buffers, **parameters}, args, keywords)

    return (call, {**keywords, "parameters": values}) if values else (f, keywords)
