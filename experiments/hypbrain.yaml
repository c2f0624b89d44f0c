# HypBrain at the paper's size, on all 576 tokens of Janus-Pro's vision tower.
model:
  class_path: hypbrena.tasks.Retrieval
  init_args:
    encoder:
      class_path: hypbrena.encoders.HypBrain
      init_args: {width: 512, heads: 8, hidden: 1024}
    space:
      class_path: hypbrena.geometry.Lorentz
      init_args: {curvature: 1.0}
    objective:
      class_path: hypbrena.objectives.Centroids
      init_args: {temperature: 0.07, entailment: 0.01}
    lr: 2.0e-4
    weight_decay: 0.1
data:
  backbone: janus-pro
  grid: null
  sessions: 37
  batch_size: 32
trainer:
  max_epochs: 200
