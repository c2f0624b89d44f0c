"""THINGS-EEG2, raw and in its preprocessed copies."""
