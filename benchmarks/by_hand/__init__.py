"""The baselines: what a researcher would write with the usual libraries.

They check no input, and keep no record of what they read.
"""
