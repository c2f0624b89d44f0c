# BRENA at the paper's size, within one subject: choose it with --data.subjects.
model:
  class_path: hypbrena.tasks.Retrieval
  init_args:
    encoder:
      class_path: hypbrena.encoders.Brena
    space:
      class_path: hypbrena.geometry.Flat
    objective:
      class_path: hypbrena.objectives.GlobalLocal
      init_args: {temperature: 0.07, local: 1.0, top_k: 7}
    lr: 1.0e-4
    weight_decay: 0.01
    plateau_patience: null
    stop_patience: 10
data:
  backbone: ip-adapter-plus
  grid: 4
  batch_size: 1024
trainer:
  max_epochs: 50
