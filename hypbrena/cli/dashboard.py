"""`hypbrena dashboard`."""

import argparse
import os

from hypbrena import terminal
from hypbrena.extras import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("--project", help="default: WANDB_PROJECT, or hypbrena")
    parser.add_argument(
        "--entity",
        default=os.environ.get("WANDB_ENTITY"),
        help="the user or team; default: WANDB_ENTITY, or that of the login",
    )


def run(args: argparse.Namespace) -> None:
    """Save the dashboard."""
    require("wandb_workspaces", "The dashboard", "wandb")
    from hypbrena.tracking.dashboard import save

    terminal.say(f"The dashboard is at {save(args.entity, args.project)}")
