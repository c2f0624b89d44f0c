"""`hypbrena simulate`. Its options are listed here so that `--help` imports nothing."""

import argparse
from pathlib import Path

from data_modules.subjects import select_subjects
from hypbrena import terminal

_LAYOUTS = {
    "nsd": [
        "raw",
        "raw-hdf5",
        "mindeye",
        "mindeye-unpacked",
        "mindeye2",
        "algonauts",
        "plain",
    ],
    "things-eeg": ["raw", "official", "official-63", "nice", "ubp", "neurobridge", "plain"],
}
_SIZES = {
    "nsd": {"sessions": "scan sessions a subject", "trials": "trials a session"},
    "things-eeg": {
        "concepts": "training concepts, of 10 images each",
        "test_images": "test images",
        "test_repeats": "how often a session shows each test image",
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `simulate` a subcommand for each data set."""
    datasets = parser.add_subparsers(dest="dataset", required=True)
    for name, layouts in _LAYOUTS.items():
        dataset = datasets.add_parser(name, argument_default=argparse.SUPPRESS)
        dataset.add_argument("folder", type=Path, help="a new or empty folder")
        dataset.add_argument("--layout", choices=layouts, default="raw")
        dataset.add_argument("--subjects", help="such as 1,2,5")
        dataset.add_argument("--signal", type=float, help="the image's effect; 0 is none")
        for option, meaning in (_SIZES[name] | {"seed": "seeds everything"}).items():
            dataset.add_argument(f"--{option}", type=int, help=meaning)


def run(args: argparse.Namespace) -> None:
    """Write the data set. Options that were not given keep the simulator's defaults."""
    options = dict(vars(args))
    _, name, folder, layout = (
        options.pop(k) for k in ("command", "dataset", "folder", "layout")
    )
    if "subjects" in options:
        numbers = [str(n) for n in range(1, 11)]
        options["subjects"] = [int(n) for n in select_subjects(args.subjects, numbers)]
    if name == "nsd":
        from data_modules.simulators.nsd import SimulatedNSD

        SimulatedNSD(**options).write(folder, layout)
    else:
        from data_modules.simulators.things_eeg import SimulatedThingsEEG
        from data_modules.simulators.things_layouts import write_things_eeg

        write_things_eeg(SimulatedThingsEEG(**options), folder, layout)
    terminal.say(f"Wrote simulated {name} data in the {layout} layout to {folder}")
