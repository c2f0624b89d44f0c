"""Weights & Biases: a run's log, and a dashboard for it. It is an optional extra."""

import os


def project() -> str:
    """The W&B project that runs go to."""
    return os.environ.get("WANDB_PROJECT") or "hypbrena"
