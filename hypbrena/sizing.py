"""The memory that a run will need, found from a copy of its task on the meta device."""

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from lightning import Trainer
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor

from data_modules import BrainDataModule
from data_modules.batches import Shapes
from data_modules.errors import InputError
from hypbrena.capacity import host_memory
from hypbrena.meta_step import embeddings, peak_bytes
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
        embedded: The number of values in one row's two embeddings; likewise 0.
        itemsize: The bytes of each.
    """

    parameters: int
    weights: int
    gradients: int
    activations: int = 0
    embedded: int = 0
    itemsize: int = 4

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

    def evaluation(self, images: Sequence[int]) -> int:
        """The least that it takes to score subjects with so many images.

        It holds all their embeddings, a copy by subject, and one subject's in float64.
        """
        held = min(2, len(images)) * self.itemsize * sum(images)
        return self.weights + self.embedded * (held + 8 * max(images))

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
                peak = peak_bytes(model, batch_size, precision, found.gradients)
                sides = embeddings(model, batch_size, precision)
                found = found._replace(
                    activations=peak - found.gradients,
                    embedded=sum(side[0].numel() for side in sides),
                    itemsize=min(side.itemsize for side in sides),
                )
        return found


def check_fits(
    task: Task, data: BrainDataModule, trainer: Trainer, test: bool = True
) -> None:
    """Refuse an unbuilt `task` that could not be trained and scored in the memory here."""
    device = trainer.strategy.root_device
    counts = [data.selection.counts(name) for name in data.selection.subjects_of("train")]
    rows = max(each["train_images" if data.average else "train_trials"] for each in counts)
    batch_size = max(1, min(data.batch_size, rows * len(counts)) // trainer.world_size)
    found = estimate(task, data.shapes, batch_size, trainer.precision)
    if found is None:
        return
    on_host = found.total
    room = host = host_memory()
    if device.type == "cuda":
        # Compiling fuses activations away, so only half are taken as certain.
        spared = 0 if getattr(task, "compiled", None) is False else found.activations // 2
        room = torch.cuda.get_device_properties(device).total_memory
        if found.step - spared > room:
            raise _refusal(found, found.step, room, "the GPU")
        on_host = found.best
    if (needed := on_host * trainer.num_devices) > host:
        raise _refusal(found, needed, host, "this machine or job")
    for side in ("val", "test") if test else ("val",):
        subjects = map(data.selection.counts, data.selection.subjects_of(side))
        images = [each[f"{side}_images"] for each in subjects]
        if (needed := found.evaluation(images)) > room:
            raise InputError(
                f"Scoring the {sum(images):,} responses of the split '{side}' needs at "
                f"least {size(needed)} of memory, but the device has {size(room)}. Lower "
                "--data.grid or the encoder's width, or train fewer subjects together."
            )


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
