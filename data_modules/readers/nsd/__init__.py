"""The Natural Scenes Dataset, raw and in its repackaged copies."""
