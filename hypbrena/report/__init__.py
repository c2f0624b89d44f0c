"""Reports: a run, a study or several runs as one page."""
