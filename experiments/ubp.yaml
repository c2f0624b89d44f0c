# UBP (Wu et al. 2025), within one subject: choose it with --data.subjects.
model:
  class_path: hypbrena.baselines.BlurPrior
  init_args:
    encoder:
      class_path: hypbrena.baselines.Ubp
      init_args: {width: null, dropout: 0.3}
    space:
      class_path: hypbrena.geometry.Flat
    objective:
      class_path: hypbrena.baselines.Contrast
      # The published scale, softplus(2.659).
      init_args: {temperature: 0.3667, normalise: false}
    lr: 1.0e-4
    weight_decay: 1.0e-4
    plateau_patience: null
data:
  backbone: blur:projected:clip-rn50
  grid: 0
  batch_size: 1024
trainer:
  max_epochs: 50
