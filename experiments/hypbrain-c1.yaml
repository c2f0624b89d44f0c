# Ablation: the curvature is fixed at 1.
extends: hypbrain
model:
  space: {curvature: 1, learn_curvature: false}
