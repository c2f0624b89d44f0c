# HypBrain's network in flat space, at the width that the paper's 90M parameters imply.
extends: hypbrain
model:
  space: Flat
  encoder: {width: 1024, hidden: 2048}
