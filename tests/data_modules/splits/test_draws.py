from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules import InputError
from data_modules.readers.base import Trials
from data_modules.roster import Roster
from data_modules.selection import select
from data_modules.splits.draws import Shares, split_images
from data_modules.splits.folds import Folds
from data_modules.splits.protocols import plan


def table(images, splits=None):
    return Trials(Path("trials.csv"), [str(i) for i in images], splits, ["1"] * len(images))


def split(*tables, seed=0):
    return split_images(dict(enumerate(tables)), Shares(1, 0.1, 0.2, seed))


@pytest.mark.parametrize(("images", "drawn"), [(540, 54), (30, 8)])
def test_validation_is_a_tenth_of_the_training_images_and_at_least_8(images, drawn):
    sides = split(table(range(images + 5), ["train"] * images + ["test"] * 5))
    assert Counter(sides.values()) == {"train": images - drawn, "val": drawn, "test": 5}
    assert all(sides[str(i)] == "test" for i in range(images, images + 5))


def test_stated_validation_images_are_kept_and_none_are_added():
    sides = ["train"] * 20 + ["val"] * 2 + ["test"] * 2
    assert list(split(table(range(24), sides)).values()) == sides


@given(st.permutations([*range(100)] * 2), st.integers(0, 99))
def test_a_drawn_split_depends_on_the_names_and_the_seed_alone(shown, seed):
    sides = split(table(shown), seed=seed)
    assert Counter(sides.values()) == {"train": 72, "val": 8, "test": 20}
    assert sides == split(table(range(100)), table(shown), seed=seed)
    assert sides.items() <= split(table(range(200, 300)), table(shown), seed=seed).items()
    assert sides != split(table(shown), seed=seed + 1)


def test_an_image_on_both_sides_is_refused_within_and_across_subjects():
    with pytest.raises(InputError, match=r"image 7 .* both sides"):
        split(table([7, 7], ["train", "test"]))
    with pytest.raises(InputError, match=r"image 7 .* both sides"):
        split(table([7], ["val"]), table([7], ["train"]))
    with pytest.raises(InputError, match="no split column"):
        split(table([7], ["val"]), table([7]))


@pytest.mark.parametrize("folds", [None, Folds(4, 2)])
@pytest.mark.parametrize("unit", ["concepts", "runs"])
@given(seed=st.integers(0, 99))
def test_a_group_has_one_side_in_all_subjects(unit, folds, seed):
    random, tables = np.random.default_rng(seed), {}
    for subject, share in enumerate((0.3, 0.6, 0.9)):
        # Each group's first image links the subjects' runs.
        seen = [i for i in range(300) if i % 5 == 0 or random.random() < share]
        seen = seen[: len(seen) * (subject + 2) // 4]
        groups = {unit: [str(i // 5) for i in seen]}
        tables[subject] = replace(table(seen), timed=True, **groups)
    sides, *_ = plan(tables, tables, Shares(1, 0.1, 0.2, seed), folds)
    found = {(int(name) // 5, side) for name, side in sides.items()}
    assert len(found) == len(dict(found))
    assert {side for _, side in found} == {"train", "val", "test"}


@pytest.mark.parametrize("mark", ["n/a", "nan"])
@pytest.mark.parametrize("seed", range(4))
def test_images_with_no_concept_are_not_one_large_concept(mark, seed):
    concepts = [mark if i % 2 else f"c{i}" for i in range(100)]
    tables = {0: replace(table(range(100)), concepts=concepts)}
    sides, *_ = plan(tables, tables, Shares(1, 0.1, 0.2, seed), None)
    assert Counter(sides.values()) == {"train": 72, "val": 8, "test": 20}


def concept_tables(exemplars):
    """Each subject has so many images of their own of each of 20 concepts."""
    tables = {}
    for subject, count in enumerate(exemplars):
        names = [f"{c}/{subject}-{i}" for c in range(20) for i in range(count)]
        tables[subject] = replace(table(names), concepts=[n.split("/")[0] for n in names])
    return tables


@given(st.integers(0, 99))
def test_a_subject_with_few_images_does_not_raise_the_others_share(seed):
    tables = concept_tables([10, 10, 1])
    _, planned, _ = plan(tables, tables, Shares(1, 0.1, 0.2, seed), None)
    assert Counter(planned[0]) == {"train": 130, "val": 20, "test": 50}
    assert Counter(planned[2]) == {"train": 13, "val": 2, "test": 5}


@pytest.mark.parametrize(("version", "cautions"), [(1, 1), (2, 0)])
def test_concepts_that_the_first_rules_tear_are_pointed_out(version, cautions):
    tables = concept_tables([10, 1])
    names = sorted(name for own in tables.values() for name in own.images)
    roster = Roster(None, tables, {name: name for name in names}, [0, 1], [])
    made = select(roster, {}, Shares(1, 0.1, 0.2, 0, version), None)
    trained, tested = (
        {name.split("/")[0] for name, its in made.split.items() if its == side}
        for side in ("train", "test")
    )
    told = f"on {len(trained & tested)} concepts"
    assert [told in text for text in made.cautions()] == [True] * cautions


@pytest.mark.parametrize("folds", [None, Folds(4, 2)])
@pytest.mark.parametrize("unit", ["concepts", "runs"])
@given(seed=st.integers(0, 99))
def test_a_new_subjects_images_follow_their_groups_into_a_kept_split(unit, folds, seed):
    def tables(*shown):
        groups = ({unit: [str(i // 5) for i in own]} for own in shown)
        pairs = enumerate(zip(shown, groups, strict=True))
        return {s: replace(table(own), timed=True, **its) for s, (own, its) in pairs}

    first, shares = [i for i in range(200) if i % 5 < 3], Shares(1, 0.1, 0.2, seed)
    kept, *_ = plan(tables(first), tables(first), shares, folds)
    both = tables(first, range(120, 300))
    sides, *_ = plan(both, both, shares, folds, kept)
    assert kept.items() < sides.items()
    found = {(int(name) // 5, side) for name, side in sides.items()}
    assert len(found) == len(dict(found))


@given(st.integers(0, 99))
def test_a_kept_split_holds_for_drawn_validation_and_never_against_the_tables(seed):
    stated = ["test"] * 5 + ["train"] * 95
    first, shares = {0: table(range(100), stated)}, Shares(1, 0.1, 0.2, seed)
    kept, *_ = plan(first, first, shares, None)
    both = first | {1: table(range(30), stated[:30])}
    assert plan(both, first, shares, None, kept)[0] == kept
    other = {0: table(range(100), ["val"] * 5 + ["train"] * 90 + ["test"] * 5)}
    sides, *_ = plan(other, other, shares, None, kept)
    assert list(sides.values()) == other[0].splits


@pytest.mark.parametrize("folds", [None, Folds(4, 2)])
@pytest.mark.parametrize(
    "other", [lambda i: i % 20, lambda i: i // 100], ids=["mixed", "two"]
)
@pytest.mark.parametrize("unit", ["runs", "blocks"])
@pytest.mark.parametrize("splits", [None, ["train"] * 160 + ["test"] * 40])
@given(seed=st.integers(0, 99))
def test_a_subject_who_is_not_chosen_cannot_tear_the_others_runs(
    folds, other, unit, splits, seed
):
    def with_runs(run, unit="runs"):
        groups = {unit: [str(run(i)) for i in range(200)]}
        return replace(table(range(200), splits), timed=True, **groups)

    own, shares = {0: with_runs(lambda i: i // 10, unit)}, Shares(1, 0.1, 0.2, seed)
    found, *_ = plan(own | {1: with_runs(other)}, own, shares, folds)
    assert len({(int(name) // 10, side) for name, side in found.items()}) == 20
