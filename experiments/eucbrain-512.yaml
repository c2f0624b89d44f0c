# EucBrain at HypBrain's own width, for a fair comparison.
extends: hypbrain
model:
  space: Flat
