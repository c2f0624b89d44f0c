"""`report.html`: a run's scores, curves and settings in one file that works offline."""

import base64
import csv
import io
from collections.abc import Mapping
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from data_modules.files import write_text
from hypbrena.runs.folder import Run
from hypbrena.runs.results import selection, table

_PANELS = {
    "Training loss": ("loss/",),
    "Validation accuracy": ("val/two_way", "val/brain_to_image_top1", "val/map", "val/auc"),
    "Geometry": (
        "curvature",
        "output_curvature",
        "temperature",
        "brain/radius",
        "image/radius",
    ),
}
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}


def write_report(run: Run, results: Mapping[str, Any]) -> None:
    """Write the report of a run whose `results.json` is, or will be, `results`."""
    splits = {"Test": results} if "mean" in results else {}
    splits["Validation"] = results["validation"]
    loader = jinja2.PackageLoader("hypbrena.report", "")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template(
        "report.html"
    )
    page = template.render(
        name=run.path.resolve().name,
        results=results,
        selection=selection(results),
        tables=[table(side, scores) for side, scores in splits.items()],
        curves=_curves(run, results["best_epoch"]),
        config=run.config.read_text(encoding="utf-8"),
    )
    write_text(run.report, page)


def _curves(run: Run, best_epoch: int) -> str | None:
    """The logged values over the epochs, as SVG in base64."""
    text = run.metrics.read_text(encoding="utf-8") if run.metrics.exists() else ""
    rows = list(csv.DictReader(text.splitlines()))
    if len(rows) < 2:
        return None
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (title, prefixes) in zip(figure.subplots(1, 3), _PANELS.items(), strict=True):
        for name in (name for name in rows[0] if name.startswith(prefixes)):
            points = [(int(row["epoch"]), float(row[name])) for row in rows if row[name]]
            axes.plot(*zip(*points, strict=True), label=name)
        axes.axvline(best_epoch, color="grey", linestyle=":", label="chosen epoch")
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, **_LEGEND)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return base64.b64encode(svg.getvalue()).decode()
