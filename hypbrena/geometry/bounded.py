"""A positive scalar that is learned in log space, between two bounds."""

import math

import torch
from torch import Tensor, nn

from data_modules.errors import check_range


class Bounded(nn.Module):
    """A learned scalar in `[low, high]` that can leave a bound it has reached.

    A plain clamp would cut the gradient there for good. Here the value is clamped but
    the gradient is not, and the optimizer calls `project` after each step, so that the
    parameter does not run on beyond the bound either.
    """

    def __init__(
        self, name: str, value: float, low: float, high: float, learn: bool = True
    ) -> None:
        super().__init__()
        check_range(name, value, low, high)
        self.name = name
        self.low, self.high = math.log(low), math.log(high)
        self.log = nn.Parameter(torch.tensor(math.log(value)), requires_grad=learn)

    def forward(self) -> Tensor:
        raw = self.log.detach()
        return (raw.clamp(self.low, self.high) + (self.log - raw)).exp()

    @torch.no_grad()
    def project(self) -> None:
        """Bring the parameter back between the bounds."""
        self.log.clamp_(self.low, self.high)

    def at_bound(self) -> bool:
        """Whether the scalar is learned and lies within 0.1 % of a bound."""
        inside = self.low + 1e-3 < self.log.item() < self.high - 1e-3
        return self.log.requires_grad and not inside
