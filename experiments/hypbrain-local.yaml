# HypBrain with BRENA's local alignment: tokens are matched one by one, and never pooled.
extends: hypbrain
model:
  objective:
    class_path: hypbrena.objectives.Tokenwise
    init_args: {temperature: 0.07, entailment: 0.01, local: 1.0, top_k: 7, image_head: true}
data:
  grid: 4
