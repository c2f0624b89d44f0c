title: BRENA, the number of sub-features
description: How many of an image's heaviest sub-features the local loss and score use.
seeds: [0, 1, 2]
config: brena
subjects: each
options: {data.backbone: ip-adapter-plus, data.grid: 4}
grid:
  model.objective.top_k: [1, 3, 5, 7, 9, 12, 16]
rows:
  ridge: {config: ridge}
reference: top_k 7
detail: top_k 7
