"""The figures: functions from arrays to a Matplotlib `Figure`, as wide as a paper's text."""
