"""The attention that tokens receive inside one block of any vision transformer.

The block's calls to PyTorch are observed, not its modules. The queries and keys are so
taken as they meet, after any rotary embedding or norm, and the block's output is its own.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from data_modules.backbones.base import Features


def _fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """What each key receives in `scaled_dot_product_attention`, (batch, keys)."""
    shape = (*query.shape[:-1], key.shape[-2])
    if is_causal:
        attn_mask = query.new_ones(shape[-2:], dtype=torch.bool).tril()
    if enable_gqa:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    bias = query.new_zeros(()) if attn_mask is None else attn_mask
    if bias.dtype == torch.bool:
        bias = torch.where(bias, 0, -torch.inf)
    query = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    # One image at a time: with 1,370 tokens, a batch's matrices would take gigabytes.
    images = zip(query, key, bias.expand(shape), strict=True)
    return torch.stack(
        [(q @ k.mT + b).softmax(-1).flatten(0, -2).mean(0) for q, k, b in images]
    )


class Recorder(TorchFunctionMode):
    """Notes what each key receives, (batch, keys), in every attention that is computed."""

    def __init__(self) -> None:
        super().__init__()
        self.received: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        output = func(*args, **kwargs)
        if func is F.scaled_dot_product_attention:
            self.received.append(_fused_attention(*args, **kwargs))
        elif func is F.multi_head_attention_forward:
            wanted = {"need_weights": True, "average_attn_weights": True}
            self.received.append(func(*args, **kwargs | wanted)[1].mean(1))
        elif func in (Tensor.softmax, torch.softmax, F.softmax) and output.ndim == 4:
            self.received.append(output.mean((1, 2)))
        return output

    def features(self, outputs: Sequence[Features], prefix: int) -> list[Features]:
        """`outputs`, the last with its block's attention if that spanned the whole image.

        Several attentions in one block, parallel or differential, count as more heads.
        One within windows or across channels is told apart by its shape.

        Args:
            outputs: Some layers' outputs, of which the last is the recorded block's.
            prefix: How many tokens precede the patches: the class token, then registers.
        """
        *earlier, (summary, patches, _) = outputs
        batch, _, rows, columns = patches.shape
        spanning = [r for r in self.received if r.shape == (batch, prefix + rows * columns)]
        if not spanning:
            return list(outputs)
        received = torch.stack(spanning).mean(0)
        first = received[:, : 0 if summary is None else 1]
        attention = torch.cat([first, received[:, prefix:]], 1)
        return [*earlier, Features(summary, patches, attention)]


@contextmanager
def recording(block: nn.Module | None) -> Iterator[Recorder]:
    """A recorder that is active only while `block`, if there is one, is running."""
    recorder = Recorder()
    if block is None:
        yield recorder
        return

    def start(*_: object) -> None:
        recorder.__enter__()

    def stop(*_: object) -> None:
        recorder.__exit__(None, None, None)

    with (
        block.register_forward_pre_hook(start),
        block.register_forward_hook(stop, always_call=True),
    ):
        yield recorder
