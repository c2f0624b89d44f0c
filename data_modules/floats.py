"""Converting stored responses to the precision that they are worked on in."""

import numpy as np
import torch


def as_float32(values: np.ndarray) -> np.ndarray:
    """torch converts float16 twenty times faster than NumPy."""
    if values.dtype == np.float16:
        return torch.from_numpy(np.require(values, requirements=["C", "W"])).float().numpy()
    return values.astype(np.float32, copy=False)
