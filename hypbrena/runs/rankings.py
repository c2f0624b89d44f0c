"""Each response's best-matching images or likeliest labels, and their CSV file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from data_modules import BrainDataModule
from hypbrena.spreadsheets import write_csv
from hypbrena.tasks import Evaluation


class Ranking(NamedTuple):
    """What was found for one response.

    Attributes:
        subject: Whose it is.
        shown: The image that caused it, or if that is not known, its row.
        rank_of_shown: That image's place among the candidates, if it is one of them.
        matches: The best candidates' names and scores, in order.
    """

    subject: str
    shown: str
    rank_of_shown: int | None
    matches: list[tuple[str, float]]


def rankings(evaluation: Evaluation, data: BrainDataModule, top: int) -> Iterator[Ranking]:
    """Every response's `top` matches."""
    labels = data.shapes.labels
    for subject, scores in evaluation.scores.items():
        shown = [data.image_names[i] for i in evaluation.images[subject].tolist()]
        candidates = labels or shown
        values, columns = scores.topk(min(top, len(candidates)))
        for i, row in enumerate(scores):
            best = [candidates[column] for column in columns[i].tolist()]
            own = None if labels else int((row >= row[i]).sum())
            matches = list(zip(best, values[i].tolist(), strict=True))
            yield Ranking(subject, shown[i], own, matches)


def write_rankings(
    path: Path, found: Iterable[Ranking], labels: bool, simulated: bool, query: str
) -> None:
    """Write them as CSV, a row for each match. `query` heads the responses' names."""
    last = ["label", "logit"] if labels else ["image", "score", "rank_of_shown"]
    rows = (
        [subject, shown, rank, *match, *([] if labels else [own])]
        for subject, shown, own, matches in found
        for rank, match in enumerate(matches, 1)
    )
    write_csv(path, ["subject", query, "rank", *last], rows, simulated)
