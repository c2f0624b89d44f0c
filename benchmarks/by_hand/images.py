"""Encoding images with a DataLoader, searching them, and drawing a run's figures."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import timm
import torch
from matplotlib.figure import Figure
from PIL import Image
from sklearn.manifold import TSNE
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from benchmarks.by_hand.brena import DEVICE, load_weights, scores
from data_modules.backbones.extraction import pool_tokens
from data_modules.backbones.pixels import Pixels


class _Folder(Dataset[Tensor]):
    def __init__(self, folder: Path, transform: Callable[[Image.Image], Tensor]) -> None:
        self.files, self.transform = sorted(folder.iterdir()), transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


def _encode(
    folder: Path, transform: Callable, forward: Callable[[Tensor], Tensor]
) -> Tensor:
    """All images' tokens, computed in float16 on a GPU."""
    workers, gpu = min(8, os.cpu_count() or 1), DEVICE == "cuda"
    loader = DataLoader(
        _Folder(folder, transform), 64, num_workers=workers, multiprocessing_context="fork"
    )
    with torch.no_grad(), torch.autocast(DEVICE, torch.float16, enabled=gpu):
        return torch.cat([forward(inputs.to(DEVICE)).half().cpu() for inputs in loader])


def extract(name: str, folder: Path, out: Path) -> None:
    """Save a timm model's tokens."""
    model: Any = timm.create_model(name, pretrained=True).eval().to(DEVICE)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    np.save(out, _encode(folder, transform, model.forward_features))


def retrieve(run: Path, responses: Path, gallery: Path, out: Path) -> None:
    """Write each response's five best images and draw some, for BRENA on `pixels`."""
    network = Pixels().load(torch.device(DEVICE))
    tokens = _encode(
        gallery, network.transform, lambda x: pool_tokens(network.forward(x, 0), 4)
    )
    x, weights = torch.from_numpy(np.load(responses)), torch.ones(tokens.shape[:2])
    best = scores(load_weights(run), x, tokens, weights).topk(5).indices.cpu().numpy()
    files = np.array(sorted(path.name for path in gallery.iterdir()))[best]
    np.savetxt(out, files, "%s")
    sheet = Figure(figsize=(8, 16))
    for axes, name in zip(sheet.subplots(10, 5).flat, files.flat, strict=False):
        axes.imshow(Image.open(gallery / name))
        axes.set_title(name)
        axes.set_axis_off()
    sheet.savefig(out.with_suffix(".png"), dpi=130)


@matplotlib.rc_context({"pdf.fonttype": 42})
def report(run: Path, images: Path, out: Path) -> None:
    """Curves, the score matrix, retrievals and a t-SNE, each as PNG and as editable PDF."""
    curves, matrix, retrievals, disk = figures = [Figure(layout="tight") for _ in range(4)]
    with (run / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    for axes, key in zip(
        curves.subplots(2), ("val/brain_to_image_top1", "val/two_way"), strict=True
    ):
        axes.plot([float(row[key]) for row in rows])
        axes.set(xlabel="epoch", ylabel=key)
    with np.load(run / "scores/sub-01.npz") as file:
        found, names = file["scores"], file["images"]
    matrix.colorbar(matrix.subplots().imshow(found))
    for query, row in enumerate(retrievals.subplots(5, 6)):
        for axes, index in zip(row, [query, *(-found[query]).argsort()], strict=False):
            axes.imshow(Image.open(images / names[index]))
            axes.set_axis_off()
    with np.load(run / "report.npz") as file:
        points = np.concatenate(file["geometry.points"])
    disk.subplots().scatter(
        *TSNE(perplexity=min(30, len(points) / 3)).fit_transform(points).T
    )
    for i, figure in enumerate(figures):
        for suffix in ("png", "pdf"):
            figure.savefig(out / f"{i}.{suffix}", dpi=150)
