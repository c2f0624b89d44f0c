"""The figures: functions from arrays to a `Figure`, as wide as a paper's text."""
