# NICE with graph attention among the channels.
extends: nice
model:
  encoder: hypbrena.baselines.NiceGA
