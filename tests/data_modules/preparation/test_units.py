import mne
import numpy as np
import pytest

from data_modules import BrainDataModule, InputError, Preparer
from tests.helpers import write_plain
from tests.recordings import save

KINDS = {
    "volts": lambda random, shape: 1e-5 * random.normal(size=shape),
    "intensities": lambda random, shape: random.normal(1000, 10, shape),
    "sparse counts": lambda random, shape: random.poisson(0.05, shape).astype(float),
    "heavy tails": lambda random, shape: random.standard_t(2, shape),
}


def preparer_for(root):
    BrainDataModule(root).export(1, root.parent / "run")
    return Preparer.load(root.parent / "run")


@pytest.mark.parametrize("draw", KINDS.values(), ids=KINDS)
def test_other_units_are_refused_and_any_trial_or_mean_in_the_same_passes(tmp_path, draw):
    root, random = write_plain(tmp_path / "data"), np.random.default_rng(0)
    training = draw(random, (80, 200))
    training[:, :120] = 0
    np.save(root / "sub-01/responses.npy", training)
    preparer, new = preparer_for(root), draw(random, (1000, 200))
    mean = new.mean(0)
    for fine in (*new[:50], mean, *(mean + gain * (new - mean) for gain in (3, 1 / 3))):
        assert np.isfinite(preparer.prepare(fine).responses).all()
    for factor in (1e-9, 1e3, 1e6):
        for responses in (new, next(row for row in new if row[120:].any())):
            with pytest.raises(InputError, match=r"times as large.*same units"):
                preparer.prepare(factor * responses)


def with_artefact(random, shape):
    values = random.normal(size=shape)
    values[0] *= 1e4
    return values


OWN = KINDS | {
    "skewed rates": lambda random, shape: np.logaddexp(0, random.normal(-9, 5, shape)),
    "an artefact": with_artefact,
}


@pytest.mark.parametrize("draw", OWN.values(), ids=OWN)
def test_a_runs_own_responses_pass(tmp_path, draw):
    root, own = write_plain(tmp_path / "data"), draw(np.random.default_rng(0), (80, 200))
    np.save(root / "sub-01/responses.npy", own)
    preparer = preparer_for(root)
    assert len(preparer.read(root / "sub-01").names) == 40
    for part in (own[30:40], *own):
        assert np.isfinite(preparer.prepare(part).responses).all()


def test_betas_with_a_large_mean_are_refused_once_centred_or_rescaled(tmp_path):
    root, random = write_plain(tmp_path / "data"), np.random.default_rng(0)
    np.save(root / "sub-01/responses.npy", own := random.normal(100, 5, (80, 200)))
    preparer = preparer_for(root)
    for changed in (own - 100, (own - 100) / 5, 10 * own, own / 100, own / 1000):
        with pytest.raises(InputError, match="standard deviations from"):
            preparer.prepare(changed)


def test_a_hundredth_is_remarked_on(tmp_path, messages):
    root = write_plain(tmp_path / "data")
    preparer, own = preparer_for(root), np.load(root / "sub-01/responses.npy")
    preparer.prepare(own)
    assert not any("times as large" in text for text in messages)
    preparer.prepare(own / 100)
    assert "times as large" in messages[-1]


def test_each_file_is_judged_by_its_own_sessions_units(tmp_path):
    root = write_plain(tmp_path / "data")
    values = np.random.default_rng(0).normal(size=(40, 6))
    for path in list((root / "sub-01").iterdir()):
        path.unlink()
    rows = "\n".join(["image", *(f"{i:02d}.png" for i in range(40))])
    for session, unit in ((1, 1), (2, 1e6)):
        np.save(root / f"sub-01/ses-{session}_betas.npy", unit * values)
        (root / f"sub-01/ses-{session}_trials.csv").write_text(rows)
    preparer = preparer_for(root)
    assert len(preparer.read(root / "sub-01").names) == 40
    np.save(root / "sub-01/ses-2_betas.npy", values)
    with pytest.raises(InputError, match=r"ses-2_betas\.npy has values about \de-0[67]"):
        preparer.read(root / "sub-01")


def test_microvolts_are_found_among_many_more_channels_in_teslas(tmp_path):
    root = write_plain(tmp_path / "data")
    (root / "sub-01/responses.npy").unlink()
    info = mne.create_info(["Oz", "M1", "M2", "M3"], 100, ["eeg", *["mag"] * 3])
    values = np.random.default_rng(0).normal(size=(80, 4, 9)) * np.c_[[1e-5, *[1e-13] * 3]]
    save(mne.EpochsArray(values, info, verbose="error"), root / "sub-01/epo.fif")
    preparer = preparer_for(root)
    assert preparer.prepare(values).responses.std() == pytest.approx(1, abs=0.1)
    with pytest.raises(InputError, match=r"about \de\+0[56] times as large"):
        preparer.prepare(values * np.c_[[1e6, 1, 1, 1]])
