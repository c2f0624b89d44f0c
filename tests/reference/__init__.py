"""The equations as printed: the oracle for the tests and the baseline for speed."""
