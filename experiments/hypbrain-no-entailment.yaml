# Ablation: the contrastive loss alone.
extends: hypbrain
model:
  objective: {entailment: 0}
