# HypBrain at the paper's size, telling which of COCO's 80 labels the image had.
extends: hypbrain
model:
  class_path: hypbrena.tasks.Labels
  init_args:
    objective:
      class_path: hypbrena.objectives.Hyperplanes
trainer:
  max_epochs: 100
