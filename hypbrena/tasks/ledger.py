"""Loss terms summed on the device, so that a step never waits for the host."""

import torch
from torch import Tensor

from data_modules.errors import InputError


class Ledger:
    """Running sums of named loss terms, which also tell when one stopped being finite.

    A sum that is not finite stays so. The number of steps for which it was finite
    therefore gives the exact step, however much later it is read. All updates are in
    place, so that a CUDA graph can replay them.
    """

    def __init__(self) -> None:
        self.names: list[str] = []

    def add(self, terms: dict[str, Tensor]) -> Tensor:
        """Record one step's terms, and return their sum."""
        values = torch.stack(list(terms.values()))
        if not self.names:
            self.names = list(terms)
            self.sums, self.finite_steps = values.new_zeros(2, len(terms)).double()
        self.sums += values.detach()
        self.finite_steps += self.sums.isfinite()
        return values.sum()

    def check(self, epoch: int) -> None:
        """Stop if a term has not been finite."""
        if self.names and not self.sums.isfinite().all():
            steps, term = self.finite_steps.min(0)
            raise InputError(
                f"The {self.names[term]} loss is not finite at step {int(steps) + 1} of "
                f"epoch {epoch}, so training has stopped. Lower --model.lr, or set "
                "--trainer.gradient_clip_val."
            )

    def close(self, epoch: int) -> dict[str, float]:
        """Each term's mean since the last call."""
        if not self.names:
            return {}
        self.check(epoch)
        means = (self.sums / self.finite_steps).tolist()
        self.sums.zero_()
        self.finite_steps.zero_()
        return dict(zip(self.names, means, strict=True))
