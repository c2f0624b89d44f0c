"""A step on the meta device, where tensors have no values, with its bytes counted."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from data_modules.batches import Batch, Shapes
from hypbrena.tasks.network import Network


def _batch(shapes: Shapes, rows: int) -> Batch:
    targets = (0, 0) if shapes.labels else (shapes.tokens, shapes.features)
    index = torch.empty(rows, dtype=torch.long)
    return Batch(
        torch.empty(rows, *shapes.response),
        index,
        index,
        torch.empty(rows, *targets, dtype=torch.float16),
        torch.empty(rows, targets[0]),
        torch.empty(rows, len(shapes.labels), dtype=torch.bool),
    )


def peak_bytes(model: Network, rows: int, precision: str, gradients: int) -> int:
    """The most bytes that are alive during a step, beyond the weights and moments."""
    with _Counter() as counter:
        with _Kernels(mixed=precision.endswith("mixed")):
            batch = _batch(model.shapes, rows)
            loss = torch.stack([*model.loss_terms(batch).values()]).sum()
        # Lightning lets go of the last step's gradients only after the forward pass.
        forward = counter.peak + gradients
        loss.backward()
    return max(forward, counter.peak)


def embeddings(model: Network, rows: int, precision: str) -> tuple[Tensor, Tensor]:
    """A batch's, of the brain and of the image."""
    with _Kernels(mixed=precision.endswith("mixed")):
        return model.embed(_batch(model.shapes, rows))[:2]


class _Counter(TorchDispatchMode):
    """Counts the bytes of the storages that operations make, until they are freed."""

    def __init__(self) -> None:
        super().__init__()
        self.alive = self.peak = 0

    def _add(self, count: int) -> None:
        self.alive += count
        self.peak = max(self.peak, self.alive)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        given = _storages((args, kwargs))
        for key, storage in _storages(result).items():
            if key not in given:
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result


def _storages(tree: object) -> dict[int, torch.UntypedStorage]:
    storages = (x.untyped_storage() for x in tree_leaves(tree) if isinstance(x, Tensor))
    return {id(storage): storage for storage in storages}


class _Kernels(TorchFunctionMode):
    """What real devices have and the meta device lacks: autocast and fused attention."""

    def __init__(self, mixed: bool) -> None:
        super().__init__()
        products = (F.linear, F.conv1d, F.conv2d, Tensor.matmul, torch.matmul)
        self.halved = (*products, F.scaled_dot_product_attention) if mixed else ()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in self.halved:
            args = tree_map_only(
                Tensor, lambda x: x.bfloat16() if x.dtype == torch.float32 else x, args
            )
        if func is F.scaled_dot_product_attention and args[0].ndim == 4:
            return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*args[:3])[0]
        return func(*args, **(kwargs or {}))
