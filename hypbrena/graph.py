"""A Lightning strategy that replays the whole training step as one CUDA graph.

At these sizes a step is bound by kernel launches, not by arithmetic. The graph covers
forward, backward, clipping and both optimizers, and the module stays an ordinary one.
"""

import gc
import logging
import warnings
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor

from data_modules.batches import Batch
from data_modules.errors import first_line
from hypbrena.optim import DualOptimizer

log = logging.getLogger(__name__)

WARM_UP_STEPS = 3


class Recorder:
    """CUDA's side of recording a function and replaying it."""

    def __init__(self) -> None:
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def rehearse[T](self, function: Callable[[], T]) -> tuple[T, bool]:
        """Run `function` on the capturing stream, and tell if it waited for the GPU.

        Such a function cannot be recorded, and it is better not to try: a capture that
        fails midway can leave the random generator unusable.
        """
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = function()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(self.stream)
        return result, any("called a synchronizing" in str(w.message) for w in seen)

    def record[T](self, function: Callable[[], T]) -> T:
        """Record `function` without running it. `replay` fills the tensors returned."""
        # Garbage that holds a GPU's resources would spoil a capture if freed during it.
        gc.collect()
        # The outer context restores the stream, which a failed capture does not.
        with (
            torch.cuda.stream(self.stream),
            torch.cuda.graph(self.graph, stream=self.stream),
        ):
            return function()

    def replay(self) -> None:
        """Run what was recorded, on the same memory."""
        self.graph.replay()


class GraphStrategy(SingleDeviceStrategy):
    """Step eagerly a few times, then record the step once and replay it.

    A step that cannot be recorded, or a batch of another shape, runs eagerly. The
    module's optimizer must be a `DualOptimizer`. Gradient accumulation, float16's loss
    scaling and the hooks around `backward` and `optimizer_step` do not apply.
    """

    recorder_class = Recorder

    def on_train_start(self) -> None:
        super().on_train_start()
        (optimizer,) = self.optimizers
        assert isinstance(optimizer, DualOptimizer)
        self.optimizer = optimizer
        self.recorder = self.recorder_class()
        self.steps = 0
        self.inputs: Batch | None = None

    def teardown(self) -> None:
        """Free the graph's memory now, as the trainer may live on in a reference cycle."""
        for name in ("loss", "inputs", "recorder"):
            vars(self).pop(name, None)
        super().teardown()

    def _whole_step(self, batch: Batch) -> Tensor:
        self.optimizer.zero_grad()
        loss = super().training_step(batch)
        assert isinstance(loss, Tensor) and self.lightning_module is not None  # noqa: PT018
        loss.backward()
        trainer = self.lightning_module.trainer
        self.lightning_module.clip_gradients(self.optimizer, trainer.gradient_clip_val)
        self.optimizer.step()
        return loss.detach()

    def _record(self, batch: Batch) -> None:
        inputs = Batch(*(part.clone() for part in batch))
        try:
            if self.waits:
                raise RuntimeError("it reads a tensor's value in Python")
            self.loss = self.recorder.record(lambda: self._whole_step(inputs))
            self.inputs = inputs
        except RuntimeError as error:
            reason = first_line(error)
            log.warning(f"The step cannot be replayed, so it runs eagerly: {reason}")

    def training_step(self, batch: Batch) -> Tensor:
        if self.steps == WARM_UP_STEPS:
            self._record(batch)
        if self.steps < WARM_UP_STEPS:
            loss, self.waits = self.recorder.rehearse(lambda: self._whole_step(batch))
        elif self.inputs is not None and len(batch.image) == len(self.inputs.image):
            for recorded, part in zip(self.inputs, batch, strict=True):
                recorded.copy_(part)
            self.recorder.replay()
            loss = self.loss
        else:
            loss = self._whole_step(batch)
        self.steps += 1
        return loss

    def backward(self, closure_loss: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return closure_loss

    def optimizer_step(
        self, optimizer: Any, closure: Callable[[], Any], *args: Any, **kwargs: Any
    ) -> Any:
        return closure()
