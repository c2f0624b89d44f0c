"""`hypbrena inspect`: what a data set holds, and all that is wrong with it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from data_modules.errors import InputError, listed
from hypbrena.terminal import say

if TYPE_CHECKING:
    from data_modules.inspection import Subject
    from data_modules.responses import Responses

_OPTIONS = {
    "subjects": "such as 1,2; by default all",
    "images": "where the stimuli are, if not in the folder",
    "annotations": "where the label files are, if not in the folder",
}
_AS_FOR_FIT = (
    *("roi", "sessions", "folds", "channels", "window", "rate", "baseline"),
    *("highpass", "lowpass", "notch", "reference", "reject", "normalisation"),
    *("fold", "split_by", "split_seed", "split_version"),
    *("test_fraction", "val_fraction", "train_fraction"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The folder, and those of `fit`'s options that decide what is read."""
    parser.allow_abbrev = False
    parser.add_argument("folder", type=Path, help="a data set in any layout")
    for name, meaning in (dict.fromkeys(_AS_FOR_FIT, "as for fit") | _OPTIONS).items():
        parser.add_argument(f"--data.{name}", metavar=name.upper(), help=meaning)


def run(args: argparse.Namespace) -> None:
    """Describe the data. It ends with status 2 if something would stop `fit`."""
    data = _open(args)
    from data_modules.inspection import Inspection

    found = Inspection(data)
    layout, problems = found.layout, found.problems
    say(f"Found {'simulated ' * layout.simulated}data in the {layout.name} layout.")
    for name, subject in found.subjects.items():
        _show(name, subject)
    say("")
    if found.protocol:
        say(f"Testing: {found.protocol}.")
    if found.labels:
        say(f"{len(found.labels):,} labels: {listed(found.labels)}.")
    for note in found.notes:
        say(f"Note: {note}")
    if problems:
        count = f"{len(problems):,} problem{'s' * (len(problems) > 1)}"
        numbered = (f"\n\n{number}. {each}" for number, each in enumerate(problems, 1))
        raise InputError(f"{count} would stop `hypbrena fit`:{''.join(numbered)}")
    say("No problem found.")


def _open(args: argparse.Namespace) -> "Responses":
    """The data's options, parsed as `fit` does."""
    import jsonargparse

    from data_modules.datasets import responses_for

    kind = responses_for(root := args.folder.expanduser())
    given = {k: v for k, v in vars(args).items() if k.startswith("data.") and v is not None}
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind, "data", skip={"root"}, instantiate=False)
    try:
        options = parser.parse_args([f"--{key}={value}" for key, value in given.items()])
    except jsonargparse.ArgumentError as error:
        from hypbrena.fitting.complaints import parser_error

        raise parser_error(error) from None
    return kind(root, **options.data.as_dict())


def _show(name: str, subject: "Subject") -> None:
    heading, counts = "no responses could be read", subject.counts
    if subject.shape:
        trials, *shape = subject.shape
        axes = ("voxels",) if len(shape) == 1 else ("channels", "times")
        sizes = " × ".join(f"{n:,} {axis}" for n, axis in zip(shape, axes, strict=True))
        heading = f"{trials:,} trials of {sizes}"
    sessions = counts.get("sessions", 1)
    say(f"\n{name}: {heading}" + f", in {sessions:,} sessions" * (sessions > 1))
    about = subject.about
    if "source" in about:
        say(f"  from {about['source']}")
    for title, names in (
        ("kept", subject.channels),
        ("dropped", about.get("dropped_channels")),
        ("marked as bad", about.get("bad_channels")),
    ):
        if names:
            say(f"  channels {title}: {', '.join(names)}")
    for side, (fewest, most) in subject.repeats.items():
        repeats = f"{fewest} to {most}" if fewest < most else most
        say(
            f"  {side:<5} {counts[f'{side}_images']:>7,} images "
            f"{counts[f'{side}_trials']:>8,} trials, {repeats} an image"
        )
    for reason, count in (about.get("trials_left_out", {}) | subject.left_out).items():
        say(f"  left out: {count:,} {reason}")
    if reliability := subject.reliability:
        median, top = reliability.percentiles(50, 95)
        say(
            f"  split-half reliability: median {median:.2f}, 95th percentile {top:.2f} "
            f"({reliability.repeats} repeats of {reliability.images:,} training images)"
        )
    elif subject.shape and counts:
        say("  split-half reliability: unknown; it needs repeated training images")
