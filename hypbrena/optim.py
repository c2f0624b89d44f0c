"""AdamW and Riemannian Adam behind one optimizer."""

from collections.abc import Callable
from typing import Any

import geoopt
import torch
from torch import nn

from hypbrena.geometry import Bounded

_MOMENTS = ("exp_avg", "exp_avg_sq")


class DualOptimizer(torch.optim.Optimizer):
    """Riemannian Adam for a model's manifold parameters, and AdamW for the rest.

    Being one `Optimizer`, it keeps Lightning's automatic optimisation, with clipping,
    accumulation and schedulers. The two inner optimizers share its groups and state.

    Weight decay acts on matrices alone. geoopt's own is coupled and would pull on the
    time coordinate, so points on a manifold have none.
    """

    def __init__(
        self,
        model: nn.Module,
        lr: float,
        weight_decay: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        trained = [p for p in model.parameters() if p.requires_grad]
        self.points = [p for p in trained if isinstance(p, geoopt.ManifoldParameter)]
        flat = [p for p in trained if not isinstance(p, geoopt.ManifoldParameter)]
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
        self.curved = geoopt.optim.RiemannianAdam(
            [{"params": self.points, "lr": rate}], betas=betas
        )
        super().__init__(self.flat.param_groups + self.curved.param_groups, {})
        self._share_state()

    def _share_state(self) -> None:
        """geoopt would count steps in Python, which a replayed graph would freeze."""
        self.flat.state = self.curved.state = self.state
        for point in self.points:
            state = self.state[point]
            state["step"] = point.new_tensor(float(state.get("step", 0)))
            for moment in _MOMENTS:
                state.setdefault(moment, torch.zeros_like(point.data))

    @property
    def rate(self) -> float:
        """The learning rate, which all groups share."""
        return float(self.curved.param_groups[0]["lr"])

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
        # geoopt's functions are scripted, and must not be compiled during a capture.
        with torch.jit.optimized_execution(False):
            self.curved.step()
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the moments and the rates, and keep this optimizer's own groups.

        Loading replaces the groups, which would cut the link to the inner optimizers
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
