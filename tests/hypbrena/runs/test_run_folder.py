from contextlib import suppress

from hypbrena.runs.folder import Run


def fail_in_a_fold(run, tracked=False):
    fold, identity = run.fold(1), ("", {"size": 2}, {})
    with suppress(MemoryError), run.started(*identity), fold.started(*identity):
        if tracked:
            fold.write(fold.tracking, {})
        raise MemoryError


def test_a_fold_that_fails_early_leaves_nothing(tmp_path):
    fail_in_a_fold(Run(tmp_path / "run"))
    assert not any(tmp_path.iterdir())


def test_a_run_stays_a_run_while_a_fold_of_it_is_kept(tmp_path):
    fail_in_a_fold(run := Run(tmp_path), tracked=True)
    assert run.fold(1).tracking.exists()
    run.check_settings({"size": 2})
