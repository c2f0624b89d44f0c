"""Which DataModule a folder gets."""

from pathlib import Path

from data_modules.brain import BrainDataModule
from data_modules.nsd import NSDDataModule
from data_modules.readers import recognise
from data_modules.things_eeg import ThingsEEGDataModule


def datamodule_for(root: Path) -> type[BrainDataModule]:
    """The DataModule with the defaults of the data set in `root`."""
    own = {"nsd": NSDDataModule, "things-eeg": ThingsEEGDataModule}
    return own.get(recognise(root).dataset or "", BrainDataModule)
