# The label task for a laptop.
extends: hypbrain-small
model:
  class_path: hypbrena.tasks.Labels
  init_args:
    objective:
      class_path: hypbrena.objectives.Hyperplanes
