from .batches import Batch as Batch
from .batches import Shapes as Shapes
from .brain import BrainDataModule as BrainDataModule
from .errors import InputError as InputError
from .nsd import NSDDataModule as NSDDataModule
from .preparer import Preparer as Preparer
from .things_eeg import ThingsEEGDataModule as ThingsEEGDataModule
