# The field's usual baseline: ridge regression to the backbone's class token.
model:
  class_path: hypbrena.tasks.Ridge
data:
  backbone: clip-l14
  grid: 0
  sessions: 37
  voxels: null
