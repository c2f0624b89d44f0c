title: BRENA, the local loss
description: The local loss's weight. At 0 there is neither a local loss nor a local score.
seeds: [0, 1, 2]
config: brena
subjects: each
options: {data.backbone: ip-adapter-plus, data.grid: 4}
grid:
  model.objective.local: [0, 0.1, 0.3, 1, 3, 10]
rows:
  ridge: {config: ridge}
reference: local 0
detail: local 1
