from .batches import Batch as Batch
from .batches import Shapes as Shapes
from .brain import BrainDataModule as BrainDataModule
from .datasets import NSDDataModule as NSDDataModule
from .datasets import ThingsEEGDataModule as ThingsEEGDataModule
from .errors import InputError as InputError
