"""From a reader's responses to what a model sees."""
