import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from data_modules.floats import as_float32
from data_modules.preparation.fmri import fit_statistics, upsample


def test_sessions_are_standardised_on_their_training_trials_or_else_on_all():
    random = np.random.default_rng(0)
    sessions = np.repeat(["big", "small", "new"], [30, 25, 5])
    responses = random.normal(size=(60, 4)) + 10 * np.arange(60)[:, None]
    training = np.r_[0:20, 30:49]
    scores = fit_statistics(responses, sessions, training).z_score(responses, sessions)
    own, pooled = (
        StandardScaler().fit(responses[rows]) for rows in (training[:20], training)
    )
    np.testing.assert_allclose(scores[:30], own.transform(responses[:30]), rtol=1e-5)
    np.testing.assert_allclose(scores[30:], pooled.transform(responses[30:]), rtol=1e-5)


@given(st.floats(-1e6, 1e6), st.integers(20, 99))
def test_a_voxel_that_is_constant_in_training_becomes_zero(level, trials):
    responses = np.full((trials + 1, 2), level)
    responses[-1] += 1
    sessions = np.full(trials + 1, "1")
    statistics = fit_statistics(responses, sessions, np.arange(trials))
    assert not statistics.z_score(responses, sessions).any()


@given(st.integers(1, 16_000), st.integers(0, 3000))
def test_upsampling_is_numpys_linear_interpolation(voxels, more):
    row = np.random.default_rng(0).normal(size=voxels).astype(np.float32)
    expected = np.interp(np.linspace(0, voxels - 1, voxels + more), np.arange(voxels), row)
    np.testing.assert_allclose(upsample(row[None], voxels + more)[0], expected, atol=1e-5)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.floats(-1e6, 1e6))
def test_pooled_statistics_are_those_of_all_training_trials(counts, level):
    random = np.random.default_rng(0)
    sessions = random.permutation(np.arange(len(counts)).repeat(counts))
    responses = level + sessions[:, None] + random.normal(size=(len(sessions), 3))
    responses[:, 0] = level
    found = fit_statistics(responses, sessions.astype(str), np.arange(len(sessions)))
    np.testing.assert_allclose(found.mean[-1], responses.mean(0), atol=1e-7)
    np.testing.assert_allclose(found.deviation[-1], responses.std(0), atol=1e-7)
    assert not found.deviation[:, 0].any()


def test_every_float16_is_widened_as_by_numpy():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values.flags.writeable = False
    for some in (values, values[::-1], values.astype(">f2")):
        np.testing.assert_array_equal(
            as_float32(some), some.astype(np.float32), strict=True
        )
