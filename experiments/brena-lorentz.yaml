# BRENA in the Lorentz space: each token is a point, inside the cone of the image's token.
extends: brena
model:
  space:
    class_path: hypbrena.geometry.Lorentz
  objective:
    class_path: hypbrena.objectives.Tokenwise
    init_args: {temperature: 0.07, entailment: 0.01, local: 1.0, top_k: 7, image_head: false}
