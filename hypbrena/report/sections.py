"""Which figures a run gets, and what their captions say."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from statistics import fmean

import numpy as np

from hypbrena.report.evidence import Examples, Geometry, Places, Relevance, read_stimuli
from hypbrena.report.figures import pictures, scores
from hypbrena.report.figures.pictures import Thumbnails
from hypbrena.report.page import Page
from hypbrena.report.record import Record
from hypbrena.runs.results import mean_name, ways

_CONTRIBUTION = (
    "A contribution is a value's deviation from its mean times the model's gradient, "
    "summed over responses. For a linear model, all add up to the correlation between "
    "brain and image embeddings. It is large where a channel both carries information on "
    "the image and is used, so it is neither a weight map nor a source's pattern. "
    "Channels are as the model gets them: whitening (MVNN) mixes some of the others into "
    "each."
)


def add_figures(page: Page, record: Record, stimuli: bool) -> None:
    """Add all that follows the tables of scores. Folds are pooled where they can be."""
    _scores(page, record)
    runs = record.folds or [record]
    if trained := [run for run in runs if run.has_curves]:
        page.add("heading", "Training")
        caption = "What was logged in each epoch" + ", with a line a fold" * (len(runs) > 1)
        curves = [r.history for r in trained], [r.results["best_epoch"] for r in trained]
        page.figure("training", f"{caption}.", scores.training, *curves)
    add_evidence(page, [record], stimuli)


def add_evidence(page: Page, records: Sequence[Record], stimuli: bool) -> None:
    """Add what one method's runs have kept: all contributions, the rest of the first."""
    runs = [run for record in records for run in record.folds or [record]]
    first = runs[0]
    side, examples, geometry, _, places = first.evidence
    source = f"{side} images" + f" (run {first.name})" * (len(runs) > 1)
    thumbnails = read_stimuli(first.run.path) if stimuli else {}
    page.shows_stimuli |= bool(thumbnails)
    if "average_precision" in records[0].scores:
        _labels(page, [record for record in records if record.side == records[0].side])
    if examples:
        _examples(page, examples, thumbnails, source)
    if geometry:
        _geometry(page, geometry, source)
    parts = [run.evidence.relevance for run in runs if run.evidence.side == side]
    if relevance := pooled(parts):
        _channels(page, relevance, first)
    if places:
        _places(page, places, thumbnails, source)
    if not first.has_evidence:
        lacking = "so the figures that need the model or the stimuli are left out"
        page.add("note", f"The run has no report.npz, {lacking}.")


def pooled(parts: Sequence[Relevance | None]) -> Relevance | None:
    """Each subject's mean over the runs that have the first one's axes."""
    if not (found := [part for part in parts if part]):
        return None
    axes = attrgetter("channels", "edges", "tokens")
    alike = [part for part in found if all(map(np.array_equal, axes(part), axes(found[0])))]
    owners = np.concatenate([part.subjects for part in alike])
    subjects = np.array(list(dict.fromkeys(owners)))

    def means(maps: list[np.ndarray]) -> np.ndarray:
        joined = np.concatenate(maps)
        return np.stack([joined[owners == subject].mean(0) for subject in subjects])

    return found[0]._replace(
        subjects=subjects,
        values=means([part.values for part in alike]),
        by_token=means([part.by_token for part in alike]),
    )


def _scores(page: Page, record: Record) -> None:
    own, side = record.scores, record.side.capitalize()
    among = f", {ways(own)}" if "n_way" in own else ""
    caption = f"{side} scores by subject{among}."
    page.figure("subjects", caption, scores.by_row, own["subjects"], own, mean_name(own))
    if not record.folds:
        return
    folds = record.by_fold(record.side)
    names = (f"fold {fold.run.path.name}" for fold in record.folds)
    rows = {name: fold["mean"] for name, fold in zip(names, folds, strict=True)}
    if any(fold.get("n_way") != own.get("n_way") for fold in folds):
        # Only this score does not depend on the number of candidates.
        own, among = {**own, "mean": {"two_way": own["mean"]["two_way"]}}, ""
    weighted = record.side == "test" and "n_way" in own
    caption = f"{side} scores by fold{among}, beside the pooled score"
    caption += ", in which each fold weighs as much as it has images" * weighted
    page.figure("folds", f"{caption}.", scores.by_row, rows, own, "pooled")


def _by_label(runs: Iterable[Mapping[str, Mapping[str, float]]]) -> dict[str, list[float]]:
    """From each run's values by subject and label, each label's mean for each subject."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for subject, own in run.items():
            for label, value in own.items():
                values[label][subject].append(value)
    return {label: [*map(fmean, own.values())] for label, own in values.items()}


def _labels(page: Page, records: Sequence[Record]) -> None:
    means = _by_label(
        {name: record.scores["average_precision"][name] for name in record.subjects}
        for record in records
    )
    chances = _by_label(record.label_chances() for record in records)
    page.add("heading", "Labels")
    caption = (
        f"Average precision on the {records[0].side} images, for the labels that have both "
        "classes there"
        + f": the best {scores.MOST_LABELS}"
        * (len(means) > scores.MOST_LABELS)
    )
    page.figure("labels", f"{caption}.", scores.by_label, means, chances)


def _examples(page: Page, examples: Examples, thumbnails: Thumbnails, source: str) -> None:
    page.add("heading", "Retrievals")
    about = (
        f"The best matches for {examples.subject}, among all {examples.gallery:,} "
        f"{source}. With the queries in order of how well they are retrieved, each row is "
        "the middle one of an equal share."
    )
    if thumbnails:
        caption = (
            f"{about} A response is shown as the image that evoked it. The right match is "
            "framed, and Rank is its place in the whole gallery."
        )
        page.figure("retrievals", caption, pictures.retrievals, examples, thumbnails)
    else:
        page.add(
            "note", f"{about} A response has its image's name, and ✓ marks the right one."
        )
    places = map(str, range(1, examples.found.shape[-1] + 1))
    headings = ["query", "rank of the right one", *places]
    for side, title in enumerate(("Brain → image", "Image → brain")):
        own = examples.shown[side], examples.ranks[side], examples.found[side]
        rows = (
            [shown, rank, *("✓" if name == shown else name for name in found)]
            for shown, rank, found in zip(*own, strict=True)
        )
        page.table(f"{title}, by name", headings, rows, folded=bool(thumbnails))


def _geometry(page: Page, geometry: Geometry, source: str) -> None:
    from hypbrena.report.figures.disk import hyperbolic

    page.add("heading", "Hyperbolic space")
    inside = np.mean(geometry.radii[0] < geometry.radii[1])
    caption = (
        f"Embeddings of the {source} and their responses. Left: "
        f"{geometry.radii.shape[1]:,} pairs; in {100 * inside:.0f} % the image is nearer "
        f"to the origin. Right: {geometry.points.shape[1]} of them by CO-SNE, which keeps "
        "radii and near neighbours, but not long distances."
    )
    page.figure("hyperbolic", caption, hyperbolic, geometry)


def _channels(page: Page, relevance: Relevance, record: Record) -> None:
    from hypbrena.report.figures import channels

    page.add("heading", "Channels and times")
    page.add(
        "paragraph",
        f"{_CONTRIBUTION} Normalisation: {record.results['protocol']['normalisation']}.",
    )
    count = len(relevance.subjects)
    who = f"the mean of {count} subjects" if count > 1 else relevance.subjects[0]
    source = f"on the {record.evidence.side} images, for {who}"
    if placed := channels.on_scalp(relevance):
        caption = (
            f"Contributions over the scalp in each time window, {source}. Dots are the "
            f"{len(placed)} channels that have a place in the 10-05 system."
        )
        page.figure("scalp", caption, channels.scalp_maps, relevance)
    caption = f"Contributions by channel and time window, {source}."
    page.figure("channels", caption, channels.over_time, relevance)
    if len(relevance.tokens):
        subject = "Each channel's contribution to each sub-feature's own correlation"
        caption = f"{subject} in the strongest time windows, {source}."
        page.figure("sub-features-by-time", caption, channels.by_window, relevance)
        caption = f"{subject} over the whole epoch, by subject."
        caption += f" These are the first {channels.MOST_SUBJECTS}." * (
            count > channels.MOST_SUBJECTS
        )
        page.figure("sub-features-by-subject", caption, channels.by_subject, relevance)


def _places(page: Page, places: Places, thumbnails: Thumbnails, source: str) -> None:
    page.add("heading", "Sub-features")
    some = f"{len(places.images)} of the {source}"
    if places.attention.size:
        caption = (
            f"Where each sub-feature looks in {some}: its attention over the patches in "
            "the resampler's last layer. Above each are its number and perceptual weight."
        )
        page.figure("sub-features", caption, pictures.attention, places, thumbnails)
    else:
        caption = (
            f"The sub-features of {some}: the cells of the backbone's input, with their "
            "numbers and perceptual weights. A backbone without attention weighs all alike."
        )
        page.figure("sub-features", caption, pictures.cells, places, thumbnails)
