"""Which of a subject's NIfTI files are betas, and which is their mask."""

import re
from itertools import chain
from pathlib import Path

import numpy as np

from data_modules.errors import InputError, listed
from data_modules.readers.nifti import FIT_A_GLM, count, is_bold, opened


def betas_among(paths: list[Path], alone: bool) -> list[Path]:
    """The files with several volumes. If they are `alone` in a folder, some must be."""
    series = [path for path in paths if count(path) > 1]
    betas = [path for path in series if not is_bold(path)]
    if alone and paths and not betas:
        if series:
            raise InputError(f"{series[0]} is named as a BOLD time series. {FIT_A_GLM}")
        raise InputError(
            f"{paths[0].parent} has only single volumes: {listed(p.name for p in paths)}. "
            "Expected a 4-D file of betas beside the mask. nibabel.concat_images joins "
            "volumes into one. List them in the table's order, with beta_2 before beta_10."
        )
    return betas


def _is_binary(path: Path) -> bool:
    with opened(path) as image:
        return len(np.unique(np.r_[0, np.nan_to_num(image.get_fdata()).ravel()])) <= 2


def mask_among(places: list[list[Path]], folder: Path) -> Path:
    """The one mask for `folder` among the files of some `places`, the nearest first.

    A name counts for more than a place. A file that is not named as a mask must be binary,
    or an anatomical or mean image would pass for one.
    """
    places = [[path for path in paths if count(path) == 1] for paths in places]
    named = (
        [path for path in paths if re.search(word, path.name.casefold())]
        for paths in places
        for word in ("mask(?!ed)", "roi(?!d)")
    )
    binary = (list(filter(_is_binary, paths)) for paths in places)
    masks = next(filter(None, chain(named, binary)), list[Path]())
    if len(masks) != 1:
        others = [path.name for path in chain(*places)] if not masks else []
        raise InputError(
            f"The betas in {folder} need one mask, a 3-D NIfTI file, but there is "
            f"{listed(path.name for path in masks)}"
            + f" that is binary or named mask or roi, only {listed(others)}" * bool(others)
            + ". Keep one there, named mask.nii.gz."
        )
    return masks[0]
