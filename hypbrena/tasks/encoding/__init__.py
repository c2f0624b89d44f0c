"""The encoding model behind the presets `best` and `best-eeg`."""

from hypbrena.tasks.encoding.task import Encoding

__all__ = ["Encoding"]
