"""The LightningModules."""

from hypbrena.tasks.base import Task
from hypbrena.tasks.encoding import Encoding
from hypbrena.tasks.evaluation import Evaluation
from hypbrena.tasks.labels import Labels
from hypbrena.tasks.retrieval import Retrieval
from hypbrena.tasks.ridge import Ridge

__all__ = ["Encoding", "Evaluation", "Labels", "Retrieval", "Ridge", "Task"]
