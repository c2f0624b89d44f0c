# The most accurate model here, for fMRI and other responses without time: docs/recipe.md.
model:
  class_path: hypbrena.tasks.Encoding
  init_args: {by_layer: true, fields: 3, repeats: true, rank: 512}
data:
  backbone: dinov2-small
  layer: [16%, 33%, 50%, 66%, 83%, 100%]
  grid: 4
  voxels: null
refit: null
