"""A backbone whose files come from one repository of the hub, or from a copy of it."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from data_modules.backbones.base import Backbone, loading
from data_modules.digests import file_digest
from data_modules.errors import InputError, listed


@dataclass(frozen=True)
class Published(Backbone):
    """Finds a network's files, and identifies it by them.

    Attributes:
        name: The value of `--data.backbone` that downloads it.
        folder: If given, a copy of the hub's repository, which is read in its place.
    """

    library: ClassVar[str]
    repository: ClassVar[str]

    name: str
    folder: Path | None = None

    @property
    @abstractmethod
    def files(self) -> tuple[str, ...]:
        """All that is read, as paths in the repository."""

    @property
    def remedy(self) -> str:
        """What to do about a faulty file."""
        return f"Download the file again from huggingface.co/{self.repository}."

    def find(self, file: str) -> Path:
        """One of `files`, which is downloaded if need be."""
        if self.folder is None:
            from huggingface_hub import hf_hub_download

            with loading(self.name):
                return Path(hf_hub_download(self.repository, file))
        if not (self.folder / file).is_file():
            raise InputError(
                f"{self.folder / file} is missing. Expected a folder laid out like "
                f"huggingface.co/{self.repository}, with {listed(self.files)}. Put the "
                f"file there, or set --data.backbone to {self.name} to download it."
            )
        return self.folder / file

    def identity(self) -> dict[str, object]:
        if self.folder is None:
            weights = [f"{self.repository}/{file}" for file in self.files]
        else:
            weights = [file_digest(self.find(file)) for file in self.files]
        return {"library": self.library, "weights": weights}
