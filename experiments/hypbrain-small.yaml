# HypBrain for a laptop: narrow layers, on the class token and a 4×4 grid of DINOv2-S.
model:
  class_path: hypbrena.tasks.Retrieval
  init_args:
    encoder:
      class_path: hypbrena.encoders.HypBrain
      init_args: {width: 64, heads: 4, hidden: 128}
    space:
      class_path: hypbrena.geometry.Lorentz
    objective:
      class_path: hypbrena.objectives.Centroids
      init_args: {temperature: 0.3}
    lr: 1.0e-3
    plateau_patience: 3
data:
  backbone: dinov2-small
  grid: 4
  voxels: null
  batch_size: 32
trainer:
  max_epochs: 20
