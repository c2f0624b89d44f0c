"""Presets: YAML files that `hypbrena fit --config` takes by name."""
