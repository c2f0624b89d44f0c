"""The least that a command line made with LightningCLI can be."""

from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.demos import BoringModel

if __name__ == "__main__":
    LightningCLI(BoringModel)
