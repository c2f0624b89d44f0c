"""The LightningModules."""

from hypbrena.tasks.base import Evaluation, Task
from hypbrena.tasks.retrieval import Retrieval
from hypbrena.tasks.ridge import Ridge

__all__ = ["Evaluation", "Retrieval", "Ridge", "Task"]
