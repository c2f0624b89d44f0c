"""`hypbrena report`, which reads only the folders that it is given."""

import argparse
from pathlib import Path

from data_modules.errors import InputError
from hypbrena import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="RUN_OR_STUDY", help="several are compared"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="default: the folder's report.html, or for several comparison.html",
    )
    parser.add_argument(
        "--no-stimuli",
        action="store_true",
        help="leave out the images, whose terms may forbid sharing the report",
    )


def run(args: argparse.Namespace) -> None:
    """Write the page, and its figures as PDF."""
    from hypbrena.report.page import is_ours
    from hypbrena.report.record import Record
    from hypbrena.report.run_report import write_run_report
    from hypbrena.report.sharing import files_with_stimuli
    from hypbrena.runs.folder import Run
    from hypbrena.studies.folder import is_study

    folders = list({folder.resolve(): folder for folder in args.folders}.values())
    studies = [folder for folder in folders if is_study(folder)]
    runs = [Run(folder) for folder in folders if folder not in studies]
    for each in runs:
        if not each.results.is_file():
            raise InputError(
                f"{each.path} has no results.json or study.json. Name the folder of a "
                "study or of a finished run; `hypbrena fit` resumes a run that is not."
            )
    usual = Run(folders[0]).report if len(folders) == 1 else None
    path = args.out or usual or Path("comparison.html")
    if path != usual and path.exists() and not is_ours(path):
        raise InputError(
            f"{path} exists, and is not a report. Give --out a new file's name."
        )
    if path.suffix.casefold() not in (".html", ".htm"):
        raise InputError(f"--out is {path}. End it in .html; the PDFs are put beside it.")

    stimuli = not args.no_stimuli
    if len(runs) == 1 and not studies:
        write_run_report(Record(runs[0]), path, stimuli=stimuli)
    else:
        from hypbrena.studies.report import write_joint_report

        write_joint_report(studies, [each.path for each in runs], path, stimuli)
    terminal.say(f"Wrote {path}, and its figures to {path.with_name(path.stem)}-figures")
    if args.no_stimuli and (left := files_with_stimuli(folders)):
        terminal.say(
            "These files still hold stimuli. Leave them out to share a whole folder:"
        )
        terminal.say("\n".join(f"  {file}" for file in left))
