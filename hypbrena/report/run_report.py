"""The report of one run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hypbrena.report.page import Page
from hypbrena.report.record import Record
from hypbrena.runs.results import selection, significance, table


def write_run_report(
    record: Record, path: Path, figures: bool = True, stimuli: bool = True
) -> None:
    """Write a run's page to `path`: with its `figures`, and with `stimuli` in those."""
    results = record.results
    page = Page(record.name, results["simulated"])
    page.add("paragraph", " ".join(_protocol(results)))
    for scalar in results["bounds_reached"]:
        page.add("notice", f"The learned {scalar} sits on its bound.")
    for caution in results["data"].get("cautions", ()):
        page.add("notice", caution)

    page.add("heading", "Scores")
    for side in dict.fromkeys([record.side, "validation"]):
        scores = record.scores_on(side)
        title, headings, rows = table(side.capitalize(), scores)
        notes = [significance(scores)] if "p_value" in scores else []
        page.table(title, ["", *headings], rows, side != record.side, notes)
    if figures:
        from hypbrena.report.sections import add_figures

        add_figures(page, record, stimuli)
    else:
        page.add("note", "To draw the figures, run hypbrena report on this folder.")

    page.add("heading", "Data and settings")
    headings = ["", "response", "sessions", "training", "validation", "test"]
    title = "Images / trials" + " in the first fold" * ("folds" in results)
    page.table(title, headings, _counts(results["data"]["subjects"]))
    if record.run.config.exists():
        page.listing("Configuration", record.run.config.read_text(encoding="utf-8-sig"))
    page.write(path)


def _protocol(results: Mapping[str, Any]) -> Iterator[str]:
    protocol = results["protocol"]
    yield f"Layout: {results['data']['layout']}. Training: {protocol['training']}."
    if "split" in protocol:
        yield f"Split: {protocol['split'].rstrip('.')}."
    if "folds" in results:
        yield f"The scores are pooled over {results['folds']} folds."
    else:
        yield selection(results)
    if protocol["refit"]:
        yield "The tested model was then trained again on all training images."


def _counts(subjects: Mapping[str, Any]) -> Iterator[list[object]]:
    for name, found in subjects.items():
        counts = (
            f"{found[f'{side}_images']:,} / {found[f'{side}_trials']:,}"
            for side in ("train", "val", "test")
        )
        shape = " × ".join(f"{n:,}" for n in found["response"])
        yield [name, shape, found["sessions"] or "not recorded", *counts]
