"""What the terminal shows."""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import rich
from rich.table import Table
from rich.text import Text

from data_modules.errors import listed

_OURS = ("hypbrena", "data_modules")

_CHATTER = (
    # These are advice about defaults that a run replaces on purpose.
    r".*sync_dist=True",
    r".*`LightningModule.configure_optimizers` returned `None`",
    r".*ReduceLROnPlateau conditioned on metric",
    r".*GPU available but not used",
    r".*The `srun` command is available",
    r".*constructed with capturable=True",
    r"TensorFloat32 tensor cores",
    # This is about a kernel without huge pages, where they are simply not used.
    r".*thp madvise for HUGEPAGE failed",
    # These are between the libraries.
    r".*does not support code generation for complex operators",
    r"\s*Online softmax is disabled on the fly",
    r"`torch\._prims_common\.check` is deprecated",
    r".*torch\.jit\.script.* is deprecated",
    r".*isinstance\(treespec, LeafSpec\)",
)


class _Say(logging.Handler):
    """Prints each message, but not twice in a row, as each fold's reader would have it."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        text = "Note: " * (record.levelno >= logging.WARNING) + record.getMessage()
        if text != self.last:
            say(text)
        self.last = text


def calm() -> None:
    """Show this project's messages, and keep the libraries' routine ones away."""
    for name in _OURS:
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [_Say()], False
        logger.setLevel(logging.INFO)
    for message in _CHATTER:
        warnings.filterwarnings("ignore", message)
    # Compiling for the CPU would remark on finding no GPU.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)


def mute() -> None:
    """Leave the talking to the first rank."""
    rich.get_console().quiet = True


def say(text: str) -> None:
    """Print one line, exactly as it is."""
    rich.get_console().print(Text(text), soft_wrap=True)


def show_data(found: Mapping[str, Any], simulated: bool) -> None:
    """Print a DataModule's `describe()`."""
    say(f"Found {'simulated ' if simulated else ''}data in the {found['layout']} layout.")
    for name, subject in found["subjects"].items():
        counts = ", ".join(
            f"{side} {subject[f'{side}_images']:,} / {subject[f'{side}_trials']:,}"
            for side in ("train", "val", "test")
        )
        shape = " × ".join(f"{n:,}" for n in subject["response"])
        say(f"  {name}: {shape} values a trial; images / trials: {counts}")
        if "source" in subject:
            left_out = ", ".join(
                f"{n:,} {why}" for why, n in subject["trials_left_out"].items()
            )
            say(
                f"    {subject['source']}" + (f"; left out: {left_out}" if left_out else "")
            )
        if rois := subject.get("rois"):
            say(f"    voxels: {listed((f'{roi} {n:,}' for roi, n in rois.items()), 20)}")
        if removed := subject.get("test_concepts_removed_from_training"):
            say(f"    removed from training, as they are test concepts: {listed(removed)}")
    if "channels" in found:
        span = "{first:g} to {last:g} s".format(**found["times"])
        say(f"Using {span} of {' '.join(found['channels'])}.")
    if found["inherited"]:
        say(
            f"{listed(found['inherited'])}: from the base run; tested, but not in the mean."
        )
    if found["held_out"]:
        say(f"Holding out {listed(found['held_out'])} for the test.")
    if found["test_split"] == "folds":
        say(f"Those are the counts of one fold. Protocol: {found['protocol']}")
    if found["test_split"] == "drawn":
        say("The tables have no column named 'split', so test images were drawn.")


def show_table(title: str, headings: Iterable[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows of a name and numbers."""
    table = Table("", box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading.replace(" ", "\n"), justify="right")
    for row in rows:
        table.add_row(*map(Text, row))
    say(f"\n{title}")
    rich.get_console().print(table)
    say("")
