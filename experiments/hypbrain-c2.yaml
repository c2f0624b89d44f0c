# Ablation: the curvature is fixed at 2.
extends: hypbrain
model:
  space: {curvature: 2, learn_curvature: false}
