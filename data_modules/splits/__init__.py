"""Which trials are for training, for validation and for testing."""
