"""Reports: a run, a study or several runs as one page."""

from pathlib import Path


def write_study_report(folder: Path) -> Path:
    """Write the `report.html` of the study in `folder`, and give its path."""
    # Studies call this, and the report reads studies.
    from hypbrena.report.joint_report import write_joint_report

    write_joint_report([folder], [], folder / "report.html")
    return folder / "report.html"
