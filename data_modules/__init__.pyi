from .batches import Batch as Batch
from .batches import Shapes as Shapes
from .brain import BrainDataModule as BrainDataModule
from .brain import NSDDataModule as NSDDataModule
from .errors import InputError as InputError
