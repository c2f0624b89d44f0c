"""AdamW and Riemannian Adam behind one optimizer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hypbrena.geometry import Bounded
from hypbrena.geometry.points import Manifold

_MOMENTS = ("exp_avg", "exp_avg_sq")
_EPSILON = 1e-8


def riemannian_adam(
    manifold: Manifold,
    point: Tensor,
    gradient: Tensor,
    state: dict[str, Tensor],
    rate: Tensor,
    betas: tuple[float, float],
) -> None:
    """One step in place (Bécigneul and Ganea, 2019), with its count in a tensor."""
    gradient, (first, second) = manifold.egrad2rgrad(point, gradient), betas
    step = state["step"].add_(1)
    mean = state["exp_avg"].lerp_(gradient, 1 - first)
    square = state["exp_avg_sq"].lerp_(
        manifold.component_inner(point, gradient), 1 - second
    )
    spread = (square / (1 - second**step)).sqrt() + _EPSILON
    descent = rate / (first**step - 1) * mean / spread
    moved, carried = manifold.retr_transp(point, descent, mean)
    point.copy_(moved)
    mean.copy_(carried)


class DualOptimizer(torch.optim.Optimizer):
    """Riemannian Adam for the parameters that have a `manifold`, and AdamW for the rest.

    Being one `Optimizer`, it keeps Lightning's automatic optimisation, with clipping,
    accumulation and schedulers. The inner AdamW shares its groups and state.

    Weight decay acts on matrices alone. Points have none, as it would pull on their
    time coordinate.
    """

    def __init__(
        self,
        model: nn.Module,
        lr: float,
        weight_decay: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        trained = [p for p in model.parameters() if p.requires_grad]
        self.points = [p for p in trained if hasattr(p, "manifold")]
        flat = [p for p in trained if not hasattr(p, "manifold")]
        self.scalars = [m for m in model.modules() if isinstance(m, Bounded)]
        device = trained[0].device

        def group(params: list[nn.Parameter], decay: float) -> dict[str, Any]:
            # A replayed graph sees a new rate only if it is written into a tensor. Each
            # group needs its own, or a scheduler would decay it once for each group.
            rate = torch.tensor(lr, dtype=torch.float32, device=device)
            return {"params": params, "weight_decay": decay, "lr": rate}

        self.flat = torch.optim.AdamW(
            [
                group([p for p in flat if p.ndim >= 2], weight_decay),
                group([p for p in flat if p.ndim < 2], 0),
            ],
            betas=betas,
            fused=True,
            capturable=device.type == "cuda",
        )
        rate = torch.tensor(lr, dtype=torch.float64, device=device)
        self.curved: dict[str, Any] = {"params": self.points, "lr": rate, "betas": betas}
        super().__init__([*self.flat.param_groups, self.curved], {})
        self._share_state()

    def _share_state(self) -> None:
        self.flat.state = self.state
        for point in self.points:
            state = self.state[point]
            # A replayed graph would freeze a count that is kept in Python.
            state["step"] = point.new_tensor(float(state.get("step", 0)))
            for moment in _MOMENTS:
                state.setdefault(moment, torch.zeros_like(point.data))

    @property
    def rate(self) -> float:
        """The learning rate, which all groups share."""
        return float(self.curved["lr"])

    @rate.setter
    def rate(self, value: float) -> None:
        for group in self.param_groups:
            group["lr"].fill_(value)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """A step that reads no tensor's value, so that a CUDA graph can replay it."""
        loss = closure() if closure else None
        self.flat.step()
        for scalar in self.scalars:
            scalar.project()
        self._move_points()
        return loss

    @torch.no_grad()
    def _move_points(self) -> None:
        settings = self.curved["lr"], self.curved["betas"]
        for point in self.curved["params"]:
            if point.grad is not None:
                state = self.state[point]
                riemannian_adam(point.manifold, point, point.grad, state, *settings)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the moments and the rates, and keep this optimizer's own groups.

        Loading replaces the groups, which would cut the link to the inner optimizer
        and bring along the settings of the device that saved them.
        """
        groups = self.param_groups
        super().load_state_dict(state_dict)
        for group, saved in zip(groups, self.param_groups, strict=True):
            group["lr"].fill_(float(saved["lr"]))
        self.param_groups = groups
        # The fused step takes a moment to lie in memory as its parameter does.
        for parameter, state in self.state.items():
            for moment in _MOMENTS:
                state[moment] = torch.empty_like(parameter.data).copy_(state[moment])
        self._share_state()
