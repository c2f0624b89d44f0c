"""Which DataModule a folder gets."""

from pathlib import Path

import data_modules
from data_modules.readers import recognise
from data_modules.responses import Responses

_OWN = {"nsd": "NSDDataModule", "things-eeg": "ThingsEEGDataModule"}


def datamodule_for(root: Path) -> "type[data_modules.BrainDataModule]":
    """The DataModule with the defaults of the data set in `root`."""
    return getattr(data_modules, _OWN.get(recognise(root).dataset or "", "BrainDataModule"))


def responses_for(root: Path) -> type[Responses]:
    """The same for the responses alone, which spares plain data the import of Lightning."""
    return datamodule_for(root) if recognise(root).dataset else Responses
