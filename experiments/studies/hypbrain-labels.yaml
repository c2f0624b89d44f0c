title: HypBrain, labels
description: Does hyperbolic space help to tell which of COCO's labels an image had?
seeds: [0, 1, 2]
published: labels
grid:
  method:
    HypBrain: {config: hypbrain-labels}
    EucBrain: {config: [eucbrain, hypbrain-labels]}
    EucBrain at HypBrain's width: {config: [eucbrain-512, hypbrain-labels]}
