# BRENA, tested on a subject who gave it no training data.
extends: brena
model:
  lr: 1.0e-5
data:
  held_out: auto
