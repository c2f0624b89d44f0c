"""BRENA as printed, in a plain PyTorch script with an ordinary DataLoader.

`python -m benchmarks.by_hand.brena RUN EPOCHS BATCH FILE...` trains on each file of ready
tensors in turn, from the weights of a run. It validates each epoch, saves the weights when
they are the best so far, and tests those.
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from tests.reference import brena

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOP_K = 7


def load_weights(run: Path) -> dict[str, Tensor]:
    """A run's weights, ready to be trained."""
    state = torch.load(run / "checkpoints/best.ckpt", "cpu", mmap=True)["state_dict"]
    return {
        k: v.to(DEVICE, torch.float32, copy=True).requires_grad_() for k, v in state.items()
    }


@torch.no_grad()
def scores(
    p: dict[str, Tensor], responses: Tensor, tokens: Tensor, weights: Tensor
) -> Tensor:
    """The global and the local score of each response with each image."""
    responses, tokens, weights = (
        x.to(DEVICE).float() for x in (responses, tokens, weights)
    )
    predicted, top = brena.encode(p, responses, tokens.shape[1]), weights.topk(TOP_K)
    shares = torch.zeros_like(weights).scatter(1, top.indices, F.normalize(top.values, 1))
    projected = F.normalize(brena.linear(p, "objective.projector", predicted), dim=-1)
    local = (
        projected.flatten(1)
        @ (shares[..., None] * F.normalize(tokens, dim=-1)).flatten(1).T
    )
    return brena.global_cosines(predicted, tokens) + local


def validate(
    p: dict[str, Tensor], responses: Tensor, tokens: Tensor, weights: Tensor
) -> float:
    """Two-way accuracy."""
    found = scores(p, responses, tokens, weights)
    return (found < found.diagonal()[:, None]).sum().item() / (found.numel() - len(found))


def train(run: Path, epochs: int, batch_size: int, file: Path) -> None:
    """Train and test one subject."""
    data, p, best = torch.load(file), load_weights(run), -1.0
    optimizer, gpu = torch.optim.AdamW(p.values(), 1e-4), DEVICE == "cuda"
    loader = DataLoader(
        TensorDataset(*data["train"]),
        batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=4 * gpu,
        pin_memory=gpu,
        persistent_workers=gpu,
    )
    for _ in range(epochs):
        for batch in loader:
            responses, tokens, weights = (x.to(DEVICE, non_blocking=True) for x in batch)
            ids = torch.arange(len(tokens), device=DEVICE)
            terms = brena.loss_terms(
                p, (responses, None, ids, tokens.float(), weights, None), TOP_K
            )
            optimizer.zero_grad()
            torch.stack([*terms.values()]).sum().backward()
            optimizer.step()
        if (score := validate(p, *data["val"])) > best:
            best = score
            torch.save(p, file.with_suffix(".best"))
    print(validate(torch.load(file.with_suffix(".best")), *data["test"]))


if __name__ == "__main__":
    for name in sys.argv[4:]:
        train(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(name))
