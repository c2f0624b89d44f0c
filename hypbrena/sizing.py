"""The memory that training will need, found without taking it.

A copy of the task is built on the meta device, where tensors have shapes and no values,
and takes one eager step there while the bytes of its living tensors are counted.
"""

import copy
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from lightning import Trainer
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from data_modules import BrainDataModule
from data_modules.batches import Batch, Shapes
from data_modules.errors import InputError
from hypbrena.capacity import host_memory
from hypbrena.tasks.base import Task
from hypbrena.tasks.network import Network


class Estimate(NamedTuple):
    """Bytes, without the data and the libraries' own.

    Attributes:
        parameters: The number of parameters.
        weights: The parameters and buffers.
        gradients: One for each trained parameter.
        activations: The batch and all else that is alive at the peak of a step. It is 0
            for a model that takes no steps, or cannot take one without values.
    """

    parameters: int
    weights: int
    gradients: int
    activations: int = 0

    @property
    def moments(self) -> int:
        """Adam's two."""
        return 2 * self.gradients

    @property
    def step(self) -> int:
        """All that lies on the training device."""
        return self.weights + self.gradients + self.moments + self.activations

    @property
    def best(self) -> int:
        """The best weights in the host's memory: twice, while they are being replaced."""
        return 2 * self.weights

    @property
    def total(self) -> int:
        """All that lies in the host's memory, when training on the CPU."""
        return self.step + self.best

    @property
    def disk(self) -> int:
        """`best.ckpt` and `last.ckpt`, which holds the best weights too."""
        return self.weights + self.last

    @property
    def last(self) -> int:
        """`last.ckpt` alone. While one is written, the two before it are there too."""
        return 2 * self.weights + self.moments


def size(count: float) -> str:
    """Bytes, for people."""
    return f"{count / 1e9:,.1f} GB" if count >= 999e6 else f"{count / 1e6:.3g} MB"


def estimate(
    task: Task, shapes: Shapes, batch_size: int, precision: str = "32-true"
) -> Estimate | None:
    """What training the unbuilt `task` needs, with `batch_size` rows on a device.

    The task and the random generators are left as they are. The answer is None for a
    model that cannot be built without values.
    """
    with isolate_rng(include_cuda=False), torch.device("meta"):
        try:
            # An inheritance is left behind: it has real weights, and changes no shape.
            model = copy.deepcopy(task, {id(getattr(task, "inheritance", None)): None})
            model.build(shapes)
        except InputError:
            raise
        except Exception:
            return None
        tensors = [*model.parameters(), *model.buffers()]
        if any(map(torch.nn.parameter.is_lazy, tensors)):
            return None
        on_meta = all(tensor.is_meta for tensor in tensors)
        if precision == "64-true" and on_meta:
            model.double()
        found = Estimate(
            sum(p.numel() for p in model.parameters()),
            _bytes([*model.parameters(), *model.buffers()]),
            _bytes(p for p in model.parameters() if p.requires_grad),
        )
        if isinstance(model, Network) and on_meta:
            with suppress(Exception), torch.enable_grad():
                peak = _peak(model, batch_size, precision, found.gradients)
                found = found._replace(activations=peak - found.gradients)
        return found


def check_fits(task: Task, data: BrainDataModule, trainer: Trainer) -> None:
    """Refuse an unbuilt `task` whose training exceeds the device's or the host's memory."""
    device = trainer.strategy.root_device
    counts = [data.selection.counts(name) for name in data.selection.subjects_of("train")]
    rows = max(each["train_images" if data.average else "train_trials"] for each in counts)
    batch_size = max(1, min(data.batch_size, rows * len(counts)) // trainer.world_size)
    found = estimate(task, data.shapes, batch_size, trainer.precision)
    if found is None:
        return
    on_host = found.total
    if device.type == "cuda":
        # Compiling fuses activations away, so only half are taken as certain.
        spared = 0 if getattr(task, "compiled", None) is False else found.activations // 2
        has: float = torch.cuda.get_device_properties(device).total_memory
        if found.step - spared > has:
            raise _refusal(found, found.step, has, "the GPU")
        on_host = found.best
    if (needed := on_host * trainer.num_devices) > (has := host_memory()):
        raise _refusal(found, needed, has, "this machine or job")


def _refusal(found: Estimate, needed: int, has: float, place: str) -> InputError:
    remedy = (
        "Lower --data.batch_size or --data.grid"
        if 2 * found.activations > found.step
        else "Lower the encoder's width or hidden, --data.grid or the number of voxels"
    )
    return InputError(
        f"Training needs about {size(needed)} of memory, but {place} has {size(has)}. "
        f"Each process holds {found.parameters:,} parameters: {size(found.weights)} of "
        f"weights, {size(found.gradients + found.moments)} of gradients and optimizer "
        f"moments, {size(found.activations)} of activations, and {size(found.best)} on the "
        f"host for the best weights. {remedy}, or train where there is more memory."
    )


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _peak(model: Network, rows: int, precision: str, gradients: int) -> int:
    """The most bytes that are alive during a step, beyond the weights and moments."""
    shapes = model.shapes
    targets = (0, 0) if shapes.labels else (shapes.tokens, shapes.features)
    with _Counter() as counter:
        with _Kernels(mixed=precision.endswith("mixed")):
            index = torch.empty(rows, dtype=torch.long)
            batch = Batch(
                torch.empty(rows, *shapes.response),
                index,
                index,
                torch.empty(rows, *targets, dtype=torch.float16),
                torch.empty(rows, targets[0]),
                torch.empty(rows, len(shapes.labels), dtype=torch.bool),
            )
            loss = torch.stack([*model.loss_terms(batch).values()]).sum()
        # Lightning lets go of the last step's gradients only after the forward pass.
        forward = counter.peak + gradients
        loss.backward()
    return max(forward, counter.peak)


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
