title: The recipe, ablated
description: What each part of the preset best adds. A seed draws only its folds.
seeds: [0, 1, 2]
config: best
grid:
  model:
    best: {}
    last layer only: {data.layer: -1}
    layers weighted equally: {model.by_layer: false}
    class token only: {data.tokens: [0]}
    no receptive fields: {model.fields: 0}
    uncorrelated noise: {model.floors: [1.0e+9]}
    noise without repeats: {model.repeats: false}
    no refit: {refit: false}
rows:
  ridge, class token: {config: ridge, data.backbone: dinov2-small, data.sessions: null, data.grid: 4, data.tokens: [0]}
  ridge, 17 tokens: {config: ridge, data.backbone: dinov2-small, data.sessions: null, data.grid: 4}
  ridge on the same six layers:
    config: ridge
    data.backbone: dinov2-small
    data.sessions: null
    data.grid: 4
    data.layer: [16%, 33%, 50%, 66%, 83%, 100%]
