# Ablation: the block is its MLP alone.
extends: hypbrain
model:
  encoder: {attention: false}
