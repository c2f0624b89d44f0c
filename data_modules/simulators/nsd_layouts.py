"""Writing a simulated NSD in each layout, with the real one's names, keys and types."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import nibabel
import numpy as np
from PIL import Image
from scipy.io import savemat

from data_modules.files import with_folder, write_json, write_text
from data_modules.readers.base import SIMULATED
from data_modules.readers.nsd import algonauts, mindeye2, paths
from data_modules.readers.nsd.design import TRIALS
from data_modules.readers.nsd.rois import GENERAL, STANDARD
from data_modules.readers.nsd.volumes import SCALE
from data_modules.simulators.coco import write_coco, write_label_table

if TYPE_CHECKING:
    from data_modules.simulators.nsd import SimulatedNSD

_SAMPLES_A_TAR = 100
_FSAVERAGE = 163_842


def _shared(simulation: SimulatedNSD) -> np.ndarray:
    return simulation.design()["sharedix"].ravel() - 1


def _annotate(simulation: SimulatedNSD, root: Path) -> int:
    """Write NSD's table and COCO's annotations, and give the number of images."""
    count = int(simulation.design()["subjectim"].max())
    write_coco(root, count, _shared(simulation), simulation.image)
    return count


def _z_scores(simulation: SimulatedNSD, subject: int) -> np.ndarray:
    """The betas as the repackaged copies have them: z-scored over whole sessions."""
    betas = simulation.betas(subject, simulation.shown(subject))
    sessions = betas.reshape(simulation.sessions, simulation.trials, -1).astype(float)
    scores = (sessions - sessions.mean(1, keepdims=True)) / sessions.std(1, keepdims=True)
    return scores.reshape(betas.shape).astype(np.float32)


def _npy(array: object) -> bytes:
    np.save(buffer := io.BytesIO(), np.asarray(array))
    return buffer.getvalue()


def _write_tar(path: Path, samples: Iterable[Mapping[str, bytes]]) -> None:
    with tarfile.open(with_folder(path), "w") as archive:
        for sample in samples:
            for name, content in sorted(sample.items()):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _raw(simulation: SimulatedNSD, root: Path, hdf5: bool = False) -> None:
    def save(volume: np.ndarray, path: Path) -> None:
        affine = np.diag([1.8, 1.8, 1.8, 1])
        nibabel.Nifti1Image(volume.astype(np.int16), affine).to_filename(with_folder(path))

    design, count = simulation.design(), _annotate(simulation, root)
    ids = {name: design[name].astype(np.int32) for name in ("subjectim", "sharedix")}
    savemat(with_folder(root / paths.DESIGN), design | ids)
    with h5py.File(with_folder(root / paths.STIMULI), "w") as file:
        file["imgBrick"] = np.stack([simulation.image(i) for i in range(count)])
    for subject in simulation.subjects:
        mask = simulation.mask(subject)
        save(mask, root / paths.ROI.format(subject, GENERAL))
        for atlas, volume in simulation.atlases(subject).items():
            save(volume, root / paths.ROI.format(subject, atlas))
            lines = [
                f"{n} {name}\n" for n, name in ({0: "Unknown"} | STANDARD[atlas]).items()
            ]
            write_text(root / paths.LABELS.format(subject, atlas), "".join(lines))
        betas = simulation.betas(subject, simulation.shown(subject))
        folder = root / paths.BETAS.format(subject) / paths.VERSIONS[0]
        for session, rows in enumerate(np.split(betas, simulation.sessions), 1):
            volumes = np.zeros((*mask.shape, len(rows)), np.int16)
            volumes[mask > 0] = rows.T
            if hdf5:
                path = with_folder(folder / f"betas_session{session:02d}.hdf5")
                with h5py.File(path, "w") as file:
                    file.create_dataset(
                        "betas", data=volumes.T, chunks=(len(rows), 1, 1, 1)
                    )
            else:
                save(volumes, folder / paths.SESSION.format(session))


def _mindeye_sample(
    simulation: SimulatedNSD, nsd_id: int, trial: int, rows: np.ndarray
) -> dict[str, bytes]:
    picture = Image.fromarray(simulation.image(nsd_id))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    session, position = divmod(trial, simulation.trials)
    filled = np.vstack([rows, *[rows.mean(0)] * (3 - len(rows))])
    return {
        "jpg": jpeg.getvalue(),
        "nsdgeneral.npy": _npy(filled.astype(np.float16)),
        "num_uniques.npy": _npy([len(rows)]),
        "coco73k.npy": _npy([nsd_id]),
        # The number says which session it was, at the real sessions' length.
        "trial.npy": _npy([session * TRIALS + position]),
    }


def _mindeye(simulation: SimulatedNSD, root: Path, packed: bool = True) -> None:
    _annotate(simulation, root)
    home, shared = root / "webdataset_avg_split", _shared(simulation)
    # This folder may itself be given as the data's folder.
    write_json(home / SIMULATED, {"simulated": True})
    for subject in simulation.subjects:
        shown, scores = simulation.shown(subject), _z_scores(simulation, subject)
        random = np.random.default_rng([simulation.seed, 5, subject])
        own = random.permutation(np.setdiff1d(shown, shared))
        val, train = np.split(own, [1 + len(own) // 30])
        sides = {"train": train, "val": val, "test": random.permutation(shared)}
        totals = {side: len(ids) for side, ids in sides.items()}
        write_json(home / f"metadata_subj{subject:02d}.json", {"totals": totals})
        for side, ids in sides.items():
            samples = []
            for n, nsd_id in enumerate(ids):
                trials = np.flatnonzero(shown == nsd_id).tolist()
                sample = _mindeye_sample(simulation, nsd_id, trials[0], scores[trials])
                samples.append({f"sample{n:09d}.{key}": v for key, v in sample.items()})
            if packed:
                for n, start in enumerate(range(0, len(samples), _SAMPLES_A_TAR)):
                    path = home / side / f"{side}_subj{subject:02d}_{n}.tar"
                    _write_tar(path, samples[start : start + _SAMPLES_A_TAR])
            else:
                (folder := home / side / f"subj{subject:02d}").mkdir(parents=True)
                for name, content in (item for each in samples for item in each.items()):
                    (folder / name).write_bytes(content)


def _behaviour_samples(table: np.ndarray) -> Iterable[dict[str, bytes]]:
    others = {"past": 15, "future": 15, "olds": 3}
    blank = {f"{key}_behav": _npy(np.full((n, 17), -1.0)) for key, n in others.items()}
    for n, row in enumerate(table):
        members = blank | {"behav": _npy(row[None])}
        yield {f"sample{n:09d}.{key}.npy": content for key, content in members.items()}


def _mindeye2(simulation: SimulatedNSD, root: Path) -> None:
    count, shared = _annotate(simulation, root), _shared(simulation)
    np.save(root / "shared1000.npy", np.isin(np.arange(count), shared))
    with h5py.File(root / mindeye2.IMAGES, "w") as file:
        pictures = np.stack([simulation.image(i) for i in range(count)])
        file["images"] = (pictures.transpose(0, 3, 1, 2) / 255).astype(np.float16)
    for subject in simulation.subjects:
        shown, name = simulation.shown(subject), f"subj{subject:02d}"
        with h5py.File(root / mindeye2.BETAS.format(subject), "w") as file:
            file["betas"] = _z_scores(simulation, subject)
        with h5py.File(root / "COCO_73k_subj_indices.hdf5", "a") as file:
            file[name] = shown
        labels = simulation.atlases(subject)["prf-visualrois"][simulation.mask(subject) > 0]
        with h5py.File(root / mindeye2.MASKS, "a") as file:
            file[f"{name}/nsd_general"] = labels >= 0
            file[f"{name}/higher_vis"] = labels == 0
            for area in (1, 2, 3, 4):
                file[f"{name}/V{area}"] = (labels + 1) // 2 == area
        trial, test = np.arange(len(shown)), np.isin(shown, shared)
        session, position = np.divmod(trial, simulation.trials)
        table = np.full((len(shown), 17), -1.0)
        known = np.broadcast_arrays(
            shown, subject, session + 1, 1, position + 1, trial, test
        )
        table[:, [0, 1, 2, 3, 4, 5, 16]] = np.transpose(known)
        tars = {f"train/{n}": ~test & (session == n) for n in range(simulation.sessions)}
        early = session < max(1, simulation.sessions - 3)
        for tar, rows in (tars | {"test/0": test & early, "new_test/0": test}).items():
            _write_tar(root / f"wds/{name}/{tar}.tar", _behaviour_samples(table[rows]))


def _algonauts(simulation: SimulatedNSD, root: Path) -> None:
    """The voxels stand in for vertices, the first half of them in the left hemisphere."""
    _annotate(simulation, root)
    for subject in simulation.subjects:
        shown, scores = simulation.shown(subject), _z_scores(simulation, subject)
        ids, inside = np.unique(shown), simulation.mask(subject) > 0
        for row, nsd_id in enumerate(ids, 1):
            folder = root / algonauts.IMAGES.format(subject)
            path = with_folder(folder / f"train-{row:04d}_nsd-{nsd_id:05d}.png")
            Image.fromarray(simulation.image(nsd_id)).save(path)
        means = np.stack([scores[shown == nsd_id].mean(0) for nsd_id in ids])
        (masks := root / algonauts.MASKS.format(subject)).mkdir()
        atlases = simulation.atlases(subject)
        for atlas in atlases:
            mapping = np.array({0: "Unknown"} | STANDARD[atlas], object)
            np.save(masks / f"mapping_{atlas}.npy", mapping)
        halves = np.array_split(np.arange(means.shape[1]), 2)
        for side, half in zip(algonauts.HEMISPHERES, halves, strict=True):
            path = with_folder(root / algonauts.RESPONSES.format(subject, side))
            np.save(path, np.ascontiguousarray(means[:, half]))
            vertices = np.isin(np.arange(_FSAVERAGE), np.flatnonzero(inside)[half])
            np.save(
                masks / f"{side}.all-vertices_fsaverage_space.npy", vertices.astype("i1")
            )
            for atlas, volume in atlases.items():
                np.save(masks / f"{side}.{atlas}_challenge_space.npy", volume[inside][half])


def _plain(simulation: SimulatedNSD, root: Path) -> None:
    (root / "images").mkdir(parents=True)
    seen = np.unique([simulation.shown(subject) for subject in simulation.subjects])
    write_label_table(root / "labels.csv", seen, simulation.image)
    for i in seen:
        Image.fromarray(simulation.image(i)).save(root / "images" / f"{i:05d}.png")
    shared, length = set(_shared(simulation)), simulation.trials
    for subject in simulation.subjects:
        ids, folder = simulation.shown(subject), root / f"sub-{subject:02d}"
        rows = [
            f"{i:05d}.png,{'test' if i in shared else 'train'},{t // length + 1}\n"
            for t, i in enumerate(ids)
        ]
        write_text(folder / "trials.csv", "image,split,session\n" + "".join(rows))
        betas = simulation.betas(subject, ids).astype(np.float32) / SCALE
        np.save(folder / "responses.npy", betas)


LAYOUTS: dict[str, Callable[[SimulatedNSD, Path], None]] = {
    "raw": _raw,
    "raw-hdf5": partial(_raw, hdf5=True),
    "mindeye": _mindeye,
    "mindeye-unpacked": partial(_mindeye, packed=False),
    "mindeye2": _mindeye2,
    "algonauts": _algonauts,
    "plain": _plain,
}
"""Each layout's writer."""
