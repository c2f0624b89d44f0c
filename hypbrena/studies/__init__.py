"""Grids of runs: planning them, running them, and their tables."""
