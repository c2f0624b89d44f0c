# NICE (Song et al. 2024), within one subject: choose it with --data.subjects.
model:
  class_path: hypbrena.baselines.LowMomentum
  init_args:
    encoder:
      class_path: hypbrena.baselines.Nice
      init_args: {width: null, maps: 40, dropout: 0.5}
    space:
      class_path: hypbrena.geometry.Flat
    objective:
      class_path: hypbrena.baselines.Contrast
      init_args: {temperature: 0.07, learn_temperature: false}
    lr: 2.0e-4
    weight_decay: 0.0
    plateau_patience: null
data:
  backbone: projected:clip-l14
  grid: 0
  channels: all
  batch_size: 1000
trainer:
  max_epochs: 200
