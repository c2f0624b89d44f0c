"""The run folder, and what writes and reads it."""
