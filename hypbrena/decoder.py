"""A finished run put to use: new responses and any images in, ranked matches out."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from jsonargparse import ArgumentError, ArgumentParser
from torch import Tensor

from data_modules import Batch, Preparer
from data_modules.errors import InputError, check_range
from data_modules.gallery import Gallery, Stimuli
from hypbrena.fitting.complaints import parser_error
from hypbrena.fitting.hardware import products_for
from hypbrena.fitting.stored import stored_options
from hypbrena.objectives import Pairs
from hypbrena.runs.checkpoints import read_checkpoint
from hypbrena.runs.folder import Run
from hypbrena.runs.rankings import Ranking
from hypbrena.search import best_matches
from hypbrena.tasks import Task
from hypbrena.tasks.matching import Matching

_VALUES, _ROWS = 2**24, 2048
"""A step takes at most so many values of image features, and so many rows."""


class Embeddings(NamedTuple):
    """Responses or images in the model's space.

    Attributes:
        names: Each row's name.
        values: (rows, ...). For a response to a label run, its logits.
        weights: For images, their tokens' perceptual weights.
    """

    names: list[str]
    values: Tensor
    weights: Tensor | None = None


class Decoder:
    """A run's model for one subject. It needs neither the training data nor the cache.

    Args:
        run: The run's folder.
        subject: Such as 1 or `sub-01`. It may be left out if the run has only one.
        trust: Whether to import classes outside hypbrena that the run names.
        backbone: Where the run's backbone is now, if it was a file or a folder. For
            `file:` features, the file that has the gallery's.
        device: By default a GPU, if there is one.

    Attributes:
        task: The model, in evaluation mode.
        preparer: Turns the subject's responses into the model's input.
        results: The run's `results.json`.
    """

    def __init__(
        self,
        run: str | Path,
        subject: str | int | None = None,
        trust: bool = False,
        backbone: str | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.run = Run(Path(run).expanduser())
        self.results = self.run.outcome()
        options = stored_options(self.run, trust)
        self._data = options["data"]
        self.device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        weights = self.run.best(self.results["protocol"]["refit"])
        self._model = options["model"]
        self.task = _build(self._model)
        if backbone:
            self._data["backbone"] = self.task.backbone_for(backbone)
        with torch.random.fork_rng(devices=[]):
            self.task.restore(read_checkpoint(weights))
        self.task.to(self.device).eval()
        self.shapes = shapes = self.task.shapes
        self.preparer = Preparer.load(self.run.statistics, subject, shapes.response)
        self._subject = shapes.subjects.index(self.preparer.subject)
        self._rows = max(1, min(_ROWS, _VALUES // (shapes.tokens * shapes.features)))

    def embed_responses(
        self,
        responses: str | Path | Any,
        trials: str | Path | None = None,
        split: str | None = None,
        images: Sequence[str] | None = None,
        sessions: Sequence[str | int] | None = None,
    ) -> Embeddings:
        """Prepare and embed responses. Those to one image are averaged, and named by it.

        Args:
            responses: A file or a subject's folder, as in the plain layout, or an array.
            trials: For a file, its table of trials or events.
            split: For a file, keep only the `train`, `val` or `test` trials.
            images: For an array, the image of each trial, if known.
            sessions: For an array, the session of each trial, if known.
        """
        is_file = isinstance(responses, str | Path)
        if any(x is not None for x in ((images, sessions) if is_file else (trials, split))):
            raise InputError(
                "A file takes `trials` and `split`, and an array `images` and `sessions`."
            )
        if is_file:
            rows, names = self.preparer.read(responses, trials, split)
        else:
            rows, names = self.preparer.prepare(responses, images, sessions)
        parts = torch.from_numpy(rows).split(self._rows)
        return Embeddings(names, torch.cat([self._embed(x).brain for x in parts]))

    def gallery(self, images: Stimuli) -> Gallery:
        """A folder or a list of image files, with the run's features of them."""
        if self.shapes.labels:
            raise InputError(f"{self.run.path} tells labels, not images. Give no gallery.")
        identity = self.results["data"]["backbone"]
        gallery = Gallery(images, self._data, identity, torch.device(self.device))
        found, own = gallery.tokens.shape[1:], (self.shapes.tokens, self.shapes.features)
        if found != own:
            raise InputError(
                f"The gallery's features have the shape {tuple(found)}, but the run's had "
                f"{own}. Compute them the same way."
            )
        return gallery

    def embed_images(self, images: Stimuli) -> Embeddings:
        """Embed a folder or a list of image files."""
        gallery = self.gallery(images)
        values = torch.cat([part.values for part in self._parts(gallery)])
        return Embeddings(gallery.names, values, gallery.weights.to(self.device))

    @torch.no_grad()
    def scores(self, responses: Embeddings, images: Embeddings) -> Tensor:
        """(responses, images) in float64, as in evaluation; higher is a better match."""
        assert isinstance(self.task, Matching) and images.weights is not None  # noqa: PT018
        ids = torch.arange(len(images.values), device=self.device)
        brain, image = responses.values.double(), images.values.double()
        return self.task.match(Pairs(brain, image, ids, images.weights))

    def rank(
        self, responses: Embeddings, images: Stimuli | Gallery | None = None, top: int = 5
    ) -> list[Ranking]:
        """Each response's `top` images, or for a label run its likeliest labels.

        The images are scored a few at a time, so the gallery may be of any size. Files
        with the same content are one candidate.
        """
        check_range("--top", top, 1)
        if images is None and not self.shapes.labels:
            raise InputError("No gallery was named. Give --gallery a folder of images.")
        own = torch.full((len(responses.names),), -1, device=self.device)
        right = torch.zeros_like(own, dtype=torch.float64)
        if images is None:
            names, parts = list(self.shapes.labels), iter([responses.values.double()])
        else:
            gallery = images if isinstance(images, Gallery) else self.gallery(images)
            own = own.new_tensor(self._shown(responses, gallery))
            for rows in filter(len, (own >= 0).nonzero()[:, 0].split(self._rows)):
                some = Embeddings([], responses.values[rows])
                theirs = self._images(gallery, own[rows].cpu())
                right[rows] = self.scores(some, theirs).diagonal()
            names = [gallery.names[number] for number in gallery.distinct]
            own = torch.searchsorted(own.new_tensor(gallery.distinct), own, right=True) - 1
            parts = self._search(responses, gallery)
        best, where, ranks = (x.tolist() for x in best_matches(parts, top, own, right))
        return [
            Ranking(
                self.preparer.subject,
                name,
                ranks[i] or None,
                [(names[j], score) for j, score in zip(where[i], best[i], strict=True)],
            )
            for i, name in enumerate(responses.names)
        ]

    def _shown(self, responses: Embeddings, gallery: Gallery) -> list[int]:
        """Each response's image in the gallery, which may have only a copy of it, or -1."""
        copies = {
            name: number
            for copy, name in self.preparer.copies.items()
            if (number := gallery.index(copy)) >= 0
        }
        return [copies.get(name, gallery.index(name)) for name in responses.names]

    def _search(self, responses: Embeddings, gallery: Gallery) -> Iterator[Tensor]:
        # The parts share one buffer, as fresh memory costs more than filling it does.
        responses = responses._replace(values=responses.values.double())
        wide = responses.values.new_empty(0)
        distinct = torch.zeros(len(gallery.names), dtype=torch.bool, device=self.device)
        distinct[gallery.distinct] = True
        for part, kept in zip(
            self._parts(gallery), distinct.split(self._rows), strict=True
        ):
            wide.resize_(part.values.shape).copy_(part.values)
            yield self.scores(responses, part._replace(values=wide))[:, kept]

    def _parts(self, gallery: Gallery) -> Iterator[Embeddings]:
        for start in range(0, len(gallery.names), self._rows):
            yield self._images(gallery, slice(start, start + self._rows))

    def _images(self, gallery: Gallery, rows: slice | Tensor) -> Embeddings:
        pairs = self._embed(None, (gallery.tokens[rows], gallery.weights[rows]))
        return Embeddings([], pairs.image, pairs.weights)

    @torch.no_grad()
    def _embed(self, responses: Tensor | None, images: Sequence[Tensor] = ()) -> Pairs:
        """Embed one side. The other gets a single row, as neither depends on the other."""
        shapes = self.shapes
        if responses is None:
            responses = torch.ones(1, *shapes.response)
        tokens = torch.ones(1, shapes.tokens, shapes.features)
        tokens, weights = images or (tokens, tokens[..., 0] / shapes.tokens)
        batch = (
            responses,
            torch.full((len(responses),), self._subject),
            torch.arange(len(tokens)),
            tokens,
            weights,
            torch.zeros(len(tokens), len(shapes.labels), dtype=torch.bool),
        )
        with products_for(self._model, self.device):
            return self.task(Batch(*(part.to(self.device) for part in batch)))


def _build(options: dict[str, Any]) -> Task:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(Task, "model")
    try:
        config = parser.parse_args([f"--model={json.dumps(options)}"])
    except ArgumentError as error:
        raise parser_error(error) from None
    return parser.instantiate(config).model
