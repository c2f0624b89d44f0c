title: HypBrain, ablations
description: What attention, entailment, the subjects' offsets and a learned curvature add.
seeds: [0, 1, 2]
parts:
  - title: Retrieval
    config: hypbrain
    published: retrieval-ablations
    grid:
      model:
        HypBrain: {}
        MLP only: {config: hypbrain-mlp}
        no entailment: {config: hypbrain-no-entailment}
        no offsets: {config: hypbrain-no-offsets}
        curvature 1: {config: hypbrain-c1}
        curvature 2: {config: hypbrain-c2}
        curvature 3: {config: hypbrain-c3}
    rows:
      ridge: {config: ridge}
    options: {data.backbone: janus-pro}
  - title: Labels
    config: hypbrain-labels
    published: label-ablations
    grid:
      model:
        HypBrain: {}
        MLP only: {config: hypbrain-mlp}
        curvature 1: {config: hypbrain-c1}
        curvature 2: {config: hypbrain-c2}
        curvature 3: {config: hypbrain-c3}
