"""All the layouts, and telling from a folder's files which it has."""

from pathlib import Path

from data_modules.errors import InputError, listed
from data_modules.readers.base import Layout
from data_modules.readers.nsd.algonauts import Algonauts
from data_modules.readers.nsd.mindeye import MindEye
from data_modules.readers.nsd.mindeye2 import MindEye2
from data_modules.readers.nsd.raw import RawNSD
from data_modules.readers.plain.layout import Plain
from data_modules.readers.plain.subject_files import resembles
from data_modules.readers.things_eeg.neurobridge import NeuroBridgeThingsEEG
from data_modules.readers.things_eeg.pickled import PreprocessedThingsEEG, UBPThingsEEG
from data_modules.readers.things_eeg.raw import RawThingsEEG

LAYOUTS: tuple[type[Layout], ...] = (
    Plain,
    RawNSD,
    MindEye,
    MindEye2,
    Algonauts,
    RawThingsEEG,
    PreprocessedThingsEEG,
    UBPThingsEEG,
    NeuroBridgeThingsEEG,
)


def recognise(root: Path) -> type[Layout]:
    """The layout of the data set in `root`."""
    if not root.is_dir():
        raise InputError(
            f"{root} is not a folder. Set --data.root to the folder of a data set; "
            "`hypbrena simulate` writes a small one to try."
        )
    found = [layout for layout in LAYOUTS if layout.recognises(root)]
    if len(found) > 1:
        raise InputError(
            f"{root} mixes layouts: {listed(layout.name for layout in found)}. Set "
            "--data.root to a folder that holds just one of them."
        )
    if not found and (root / "nsddata").is_dir():
        return RawNSD  # It will name the betas that are missing.
    if not found and any(map(resembles, root.glob("sub-*/"))):
        return Plain  # Other layouts' folders may hold such files too, so this comes last.
    if not found and (own := root.resolve()).name.startswith("sub-"):
        raise InputError(
            f"{root} is one subject's folder. Set --data.root to {own.parent}, and add "
            f"--data.subjects {own.name}."
        )
    if not found:
        expected = "; or ".join(f"{each.name}, with {each.signs}" for each in LAYOUTS)
        raise InputError(
            f"{root} is not a known layout: it holds "
            f"{listed(sorted(path.name for path in root.iterdir()))}. Expected "
            f"{expected}. Set --data.root to the folder that holds those."
        )
    return found[0]
