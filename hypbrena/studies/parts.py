"""A planned table, as `study.json` describes it: its rows' names, its axes and notes."""

import re
from collections.abc import Sequence
from pathlib import Path

from hypbrena.studies.folder import Part, Row
from hypbrena.studies.mismatches import Pair, mismatches
from hypbrena.studies.row_names import marked
from hypbrena.studies.row_settings import Resolver, Setting, own_options
from hypbrena.studies.spec import Level, PartSpec, label


def describe(
    part: PartSpec,
    settings: Sequence[Setting],
    made: Sequence[tuple[list[Path], list[str]]],
    resolver: Resolver,
) -> Part:
    """From each row's setting, and its runs with the subjects whom they score."""
    named, replaced = marked(part.rows, settings, resolver)
    labels, numeric = [*map(label, named)], _numeric(named)
    rows, pairs = [], []
    for i, (levels, other) in enumerate(zip(named, part.references, strict=True)):
        values = {
            level.axis: float(level.name) if level.axis == numeric else level.name
            for level in levels
            if level.axis
        }
        runs, subjects = made[i]
        rows.append(Row(labels[i], runs, values, labels[other], subjects))
        # An axis that sets options and no model is about those, so its names tell them.
        varied = own_options(
            x.options
            for x in (*levels, *named[other])
            if values and "config" not in x.options
        )
        pairs.append(
            Pair(labels[i], settings[i].resolved, settings[other].resolved, varied)
        )
    axes, detail = list(rows[0].levels), labels[part.detail]
    notes = mismatches(pairs)
    return Part(part.title, rows, axes, numeric, part.published, detail, replaced, notes)


def _numeric(rows: Sequence[Sequence[Level]]) -> str | None:
    """The last axis with several levels, if they are all numbers."""
    for axis in reversed([level.axis for level in rows[0] if level.axis]):
        names = {level.name for row in rows for level in row if level.axis == axis}
        if len(names) > 1 and all(
            re.fullmatch(r"-?\d*\.?\d+(e[-+]?\d\d?)?", n) for n in names
        ):
            return axis
    return None
