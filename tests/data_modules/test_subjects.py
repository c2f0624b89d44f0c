import pytest

from data_modules import InputError
from data_modules.subjects import select_subjects

PRESENT = ["sub-01", "sub-02", "sub-10", "sub-pilot"]


@pytest.mark.parametrize(
    "wanted",
    ["1,10", "10, 01", "1 010", [10, 1, 1], ["sub-01", "S10"], "subj01,sub-10", "[1,10]"],
)
def test_subjects_however_they_are_typed(wanted):
    assert select_subjects(wanted, PRESENT) == ["sub-01", "sub-10"]


def test_one_subject_all_subjects_and_unknown_ones():
    assert select_subjects(2, PRESENT) == ["sub-02"]
    assert select_subjects("Pilot", PRESENT) == ["sub-pilot"]
    assert select_subjects(None, PRESENT) == PRESENT
    for wanted in (3, "1,3", "1-2", "", []):
        with pytest.raises(InputError, match="sub-01, sub-02, sub-10, sub-pilot"):
            select_subjects(wanted, PRESENT)
    with pytest.raises(InputError, match="Ambiguous"):
        select_subjects(1, ["sub-1", "sub-01"])
