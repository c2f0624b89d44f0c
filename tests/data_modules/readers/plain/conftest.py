import mne
import pytest


@pytest.fixture(autouse=True)
def quiet():
    with mne.use_log_level("error"):
        yield
