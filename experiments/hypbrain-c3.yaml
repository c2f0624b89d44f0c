# Ablation: the curvature is fixed at 3.
extends: hypbrain
model:
  space: {curvature: 3, learn_curvature: false}
