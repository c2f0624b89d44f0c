"""Rows keep their folders as a study grows."""

import pytest

LONG = "long" * 15


def text(sizes, subjects="[1]"):
    levels = ", ".join(f"{LONG}{n}: {{data.batch_size: {n}, data.grid: 1}}" for n in sizes)
    return f"subjects: {subjects}\ngrid: {{size: {{{levels}}}}}"


def folders(plan):
    return [job.run.path.parent.name.removeprefix(LONG) for job in plan.jobs]


def test_only_new_rows_are_numbered(planned):
    marked = ("data.grid", "2")
    first = planned(text([32, 64]), marked)
    assert first.study.parts[0].rows[0].label.endswith("32 [grid=2]")
    assert folders(first) == ["", "-2"]
    first.study.write()
    assert folders(planned(text([16, 32, 48, 64]), marked)) == ["-3", "", "-4", "-2"]
    assert folders(planned(text([64, 16]), marked)) == ["-2", "-3"]
    assert folders(planned(text([64, 32]).replace("long", "Long"), marked)) == ["-2", ""]
    # Other options meet the earlier runs, which refuse them.
    assert folders(planned(text([64, 32]))) == ["-2", ""]


def test_an_exact_name_wins_over_one_in_another_case(planned):
    def plan(*names):
        levels = ", ".join(f"{name}: {{data.batch_size: {ord(name)}}}" for name in names)
        return planned(f"subjects: [1]\ngrid: {{size: {{{levels}}}}}")

    plan("b").study.write()
    both = plan("B", "b")
    assert folders(both) == ["b-2", "b"]
    both.study.write()
    assert folders(plan("b", "B")) == ["b", "b-2"]
    assert folders(plan("b")) == ["b"]


@pytest.mark.usefixtures("unsized")
def test_a_level_can_be_put_before_finished_rows_and_their_base_runs(study):
    options = "--data.subjects=1", "--trainer.max_epochs=1"
    out = study(text([32], "new"), *options)
    before = {path: path.stat().st_mtime_ns for path in out.glob("runs/**/results.json")}
    study(text([16, 32], "new"), *options)
    after = {path: path.stat().st_mtime_ns for path in out.glob("runs/**/results.json")}
    assert (len(before), len(after)) == (2, 4)
    assert before.items() < after.items()
