# NICE with self-attention among the channels.
extends: nice
model:
  encoder: hypbrena.baselines.NiceSA
