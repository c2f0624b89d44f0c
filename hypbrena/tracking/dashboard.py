"""A W&B workspace with a panel for all that `Tracker` logs."""

from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
from wandb_workspaces import workspaces

from data_modules.errors import InputError, first_line
from hypbrena.tracking import project
from hypbrena.tracking.tracker import TABLE

_RETRIEVAL = ["brain_to_image_top1", "image_to_brain_top1", "brain_to_image_top5"]
_LABELS = ["map", "auc", "hamming"]


def _lines(title: str, *keys: str, pattern: str | None = None) -> panels.LinePlot:
    return panels.LinePlot(title=title, x="epoch", y=list(keys), metric_regex=pattern)


def _bars(title: str, names: list[str]) -> panels.BarPlot:
    return panels.BarPlot(title=title, metrics=[f"test/{name}" for name in names])


def workspace(entity: str, project: str) -> workspaces.Workspace:
    """The dashboard, not yet saved."""
    sections: dict[str, list[Any]] = {
        "Test": [
            _bars("Retrieval", [*_RETRIEVAL, "two_way"]),
            _bars("Labels", _LABELS),
            panels.WeavePanelSummaryTable(table_name=TABLE),
        ],
        "Validation": [
            _lines("Two-way accuracy", "val/two_way"),
            _lines("Top-k accuracy", *(f"val/{name}" for name in _RETRIEVAL)),
            _lines("Labels", *(f"val/{name}" for name in _LABELS)),
            _lines("Each subject", pattern="^val/.+/(two_way|map)$"),
        ],
        "Training": [_lines("Loss terms", pattern="^loss/"), _lines("Learning rate", "lr")],
        "Geometry": [
            _lines("Curvature", "curvature", "output_curvature"),
            _lines("Temperature", "temperature"),
            _lines("Embedding radii", "brain/radius", "image/radius"),
            _lines("Share of saturated cones", "image/saturated_cones"),
        ],
    }
    return workspaces.Workspace(
        entity,
        project,
        name="hypbrena",
        sections=[
            workspaces.Section(name=name, panels=own, is_open=True)
            for name, own in sections.items()
        ],
    )


def save(entity: str | None, name: str | None) -> str:
    """Save the dashboard as a new view of the project `name`, and give its address."""
    try:
        if not wandb.login(prompt=False, verify=False):
            raise InputError(
                "A dashboard is saved on the W&B server, but there is no login, or W&B is "
                "set offline. Run `wandb login`, and unset WANDB_MODE."
            )
        owner = entity or wandb.Api().default_entity or ""
        return workspace(owner, name or project()).save().url
    except wandb.Error as error:
        raise InputError(
            f"W&B did not save the dashboard ({first_line(error)}). Check --entity and "
            "--project, and that the project has a run."
        ) from None
