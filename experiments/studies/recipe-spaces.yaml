title: Hyperbolic against flat, at equal size
description: Each pair of rows differs in the space alone.
seeds: [0, 1, 2]
parts:
  - title: HypBrain
    config: hypbrain-small
    grid:
      alignment:
        centroids: {}
        token-wise: {config: hypbrain-local}
      space:
        Lorentz: {}
        flat: {model.space: Flat}
    reference: {space: flat}
  - title: BRENA
    config: [brena-small, brena-lorentz]
    subjects: each
    grid:
      space:
        flat: {model.space: Flat}
        Lorentz: {}
        Lorentz, no entailment: {model.objective.entailment: 0}
