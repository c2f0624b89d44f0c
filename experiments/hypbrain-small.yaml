# HypBrain for a laptop: narrow layers, on the class token and a 4×4 grid of DINOv2-S.
extends: hypbrain
model:
  encoder: {width: 64, heads: 4, hidden: 128}
  objective: {temperature: 0.3}
  lr: 1.0e-3
  plateau_patience: 3
data:
  backbone: dinov2-small
  grid: 4
  sessions: null
  voxels: null
trainer:
  max_epochs: 20
