# ATM-S (Li et al. 2024), on single trials of one subject: choose it with --data.subjects.
model:
  class_path: hypbrena.tasks.Retrieval
  init_args:
    encoder:
      class_path: hypbrena.baselines.AtmS
      init_args: {width: null, maps: 40, dropout: 0.5, heads: 4, hidden: 256}
    space:
      class_path: hypbrena.geometry.Flat
    objective:
      class_path: hypbrena.baselines.Contrast
      # The published scale, 2.659.
      init_args: {temperature: 0.376, normalise: false}
    lr: 3.0e-4
    weight_decay: 0.01
    plateau_patience: null
data:
  backbone: projected:clip-h14
  grid: 0
  channels: all
  average: false
  batch_size: 64
trainer:
  max_epochs: 40
