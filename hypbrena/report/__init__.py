"""Reports: pages, their figures, and the report of one run."""
