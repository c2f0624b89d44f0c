"""Large symmetric matrices, held by their leading eigenvectors."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

KEPT = 2048
"""The most eigenvectors that are kept. Of a much larger matrix only these are sought, at
a cost that grows as the matrix does."""

_ITERATIONS = 4


class Spectrum(NamedTuple):
    """A positive semi-definite matrix whose other eigenvalues are taken to be equal."""

    values: Tensor
    """(kept + 1,): the leading eigenvalues, falling, and then the mean of the others."""
    vectors: Tensor
    """(size, kept)."""

    @classmethod
    def of(cls, matrix: Tensor) -> Self:
        """Decompose `matrix`, (size, size)."""
        size = len(matrix)
        if size <= 2 * KEPT:
            values, vectors = torch.linalg.eigh(matrix)
        else:
            span = torch.randn(size, KEPT).to(matrix)
            for _ in range(_ITERATIONS):
                span = torch.linalg.qr(matrix @ span).Q
            values, vectors = torch.linalg.eigh(span.T @ matrix @ span)
            vectors = span @ vectors
        values, vectors = values[-KEPT:].flip(0), vectors[:, -KEPT:].flip(1)
        return cls._completed(values, vectors, matrix.trace())

    @classmethod
    def of_rows(cls, rows: Tensor) -> Self:
        """Decompose the second moments of `rows`, (count, size), by their smaller side."""
        count, size = rows.shape
        if size <= count:
            return cls.of(rows.T @ rows / count)
        gram = rows @ rows.T / count
        values, vectors = cls.of(gram)
        # Where an eigenvalue is rounding alone, so is its vector.
        kept = int((values[:-1] > 1e-5 * values[0]).sum())
        vectors = F.normalize(rows.T @ vectors[:, :kept], dim=0)
        return cls._completed(values[:kept], vectors, gram.trace())

    @classmethod
    def _completed(cls, values: Tensor, vectors: Tensor, trace: Tensor) -> Self:
        others = len(vectors) - len(values)
        rest = (trace - values.sum()) / others if others else 0 * trace
        return cls(torch.cat([values, rest[None]]).clamp_min(0), vectors)

    def counts(self) -> Tensor:
        """How often each of `values` occurs."""
        size, kept = self.vectors.shape
        return F.pad(self.values.new_ones(kept), (0, 1), value=size - kept)

    def rotate(self, x: Tensor) -> Tensor:
        """The columns of `x`, (size, columns), along the eigenvectors: (kept, columns)."""
        return self.vectors.T @ x

    def energies(self, x: Tensor, rotated: Tensor) -> Tensor:
        """The squared length of each column of `x` that goes with each of `values`."""
        along = rotated.square()
        rest = (x.square().sum(0) - along.sum(0)).clamp_min(0) * (self.counts()[-1] > 0)
        return torch.cat([along, rest[None]])

    def times(
        self, values: Tensor, x: Tensor, rotated: Tensor, then: Tensor | None = None
    ) -> Tensor:
        """The matrix that has these eigenvectors and `values`, times `x`.

        Args:
            values: (kept + 1, 1), or (kept + 1, columns) for one matrix a column.
            x: (size, columns).
            rotated: What `rotate` gives for `x`.
            then: If given, the result is multiplied by this, (columns, outputs).
        """
        leading, rest = self._split(values)
        if then is None:
            return (rest * x).addmm_(self.vectors, leading * rotated)
        return x @ (rest[:, None] * then) + self.vectors @ (leading * rotated @ then)

    def diagonal(self, values: Tensor) -> Tensor:
        """The diagonal of each of those matrices, (size, columns)."""
        leading, rest = self._split(values)
        return rest + self.vectors.square() @ leading

    def _split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        rest = values[-1] * (self.counts()[-1] > 0)
        return values[:-1] - rest, rest
