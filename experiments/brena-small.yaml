# BRENA for a laptop, on the class token and a 4×4 grid of DINOv2-S.
extends: brena
model:
  encoder: {hidden: 128}
  lr: 1.0e-3
  stop_patience: 3
data:
  backbone: dinov2-small
  voxels: null
  batch_size: 32
trainer:
  max_epochs: 15
