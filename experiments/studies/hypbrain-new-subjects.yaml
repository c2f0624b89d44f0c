title: HypBrain, new subjects
description: >
  Each subject in turn is added, with a share of their training images, to a run on all the
  others. Each row is tested against training that subject alone on the same share.
seeds: [0, 1, 2]
options: {data.backbone: janus-pro}
rows:
  all subjects together: {subjects: everyone}
reference: {start: alone}
detail: all subjects together
parts:
  - title: Retrieval
    config: hypbrain
    grid:
      start:
        alone: {subjects: each}
        frozen: {subjects: new, freeze: true}
        fine-tuned: {subjects: new, freeze: false}
        ridge: {config: ridge, subjects: each}
      data.train_fraction: [0.1, 0.25, 0.5, 0.75, 1]
  - title: Labels
    config: hypbrain-labels
    grid:
      start:
        alone: {subjects: each}
        frozen: {subjects: new, freeze: true}
        fine-tuned: {subjects: new, freeze: false}
      data.train_fraction: [0.1, 0.25, 0.5, 0.75, 1]
