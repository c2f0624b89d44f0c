"""Encoding images with a DataLoader, searching them, and drawing a run's figures."""

import json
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
    """Scores, curves, retrievals and the embeddings, each as PNG and as editable PDF."""
    bars, curves, retrievals, disk = figures = [Figure(layout="tight") for _ in range(4)]
    means = json.loads((run / "results.json").read_bytes())["mean"]
    for axes, key in zip(bars.subplots(1, len(means), sharey=True), means, strict=True):
        axes.barh("sub-01", means[key])
        axes.set_xlabel(key)
    log = np.genfromtxt(run / "metrics.csv", delimiter=",", names=True, deletechars="")
    keys = "loss/contrastive", "val/two_way", "curvature", "brain/radius"
    for axes, key in zip(curves.subplots(2, 2).flat, keys, strict=True):
        axes.plot(log[key])
        axes.set(xlabel="epoch", ylabel=key)
    with np.load(run / "scores/sub-01.npz") as file:
        found, names = file["scores"], file["images"]
    queries = [(i, matrix[i]) for i in range(5) for matrix in (found, found.T)]
    grid = retrievals.subplots(5, 12).reshape(10, 6)
    for row, (query, own) in zip(grid, queries, strict=True):
        for axes, index in zip(row, [query, *(-own).argsort()], strict=False):
            axes.imshow(Image.open(images / names[index]))
            axes.set_axis_off()
    with np.load(run / "report.npz") as file:
        radii, points = file["geometry.radii"], np.concatenate(file["geometry.points"])
    histogram, plane = disk.subplots(1, 2)
    histogram.hist(radii.T, 50, histtype="stepfilled")
    plane.scatter(*TSNE(perplexity=min(30, len(points) / 3)).fit_transform(points).T)
    for i, figure in enumerate(figures):
        for suffix in ("png", "pdf"):
            figure.savefig(out / f"{i}.{suffix}", dpi=150)
