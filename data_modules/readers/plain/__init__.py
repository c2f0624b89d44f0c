"""A user's own data: arrays, NIfTI betas or recordings, with their tables."""
