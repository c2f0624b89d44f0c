"""Timings beside fair baselines."""
