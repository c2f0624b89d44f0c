# MindEye's backbone and projector (Scotti et al. 2023), which trains each subject alone.
model:
  class_path: hypbrena.baselines.BiMixCoSoftClip
  init_args:
    encoder:
      class_path: hypbrena.baselines.MindEye
      init_args: {width: 4096, blocks: 4, hidden: 2048, dropout: 0.15}
    space:
      class_path: hypbrena.geometry.Flat
    objective:
      class_path: hypbrena.baselines.Contrast
      init_args: {temperature: 0.006, learn_temperature: false}
    lr: 3.0e-4
    weight_decay: 0.01
    plateau_patience: null
data:
  backbone: projected:clip-l14
  grid: null
  sessions: 37
  voxels: null
  batch_size: 32
trainer:
  # The paper's 240 epochs each see one of an image's three trials.
  max_epochs: 80
