# Ablation: no offset for each subject, which is the model as the paper has it.
extends: hypbrain
model:
  objective: {offsets: false}
