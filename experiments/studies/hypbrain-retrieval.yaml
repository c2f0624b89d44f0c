title: HypBrain, retrieval by backbone and space
description: >
  Each method is tested against HypBrain on the same backbone. Ridge maps to the backbone's
  class token, or its mean token. MindEye trains each subject alone, and on CLIP only, as its
  size grows with the tokens'.
seeds: [0, 1, 2]
published: retrieval
grid:
  backbone:
    CLIP L/14: {data.backbone: clip-l14}
    BLIP-2: {data.backbone: blip2}
    Janus-Pro: {data.backbone: janus-pro}
  method:
    HypBrain: {config: hypbrain}
    EucBrain: {config: eucbrain}
    EucBrain at HypBrain's width: {config: eucbrain-512}
    ridge: {config: ridge}
rows:
  CLIP L/14, MindEye's backbone and projector:
    config: mindeye
    subjects: each
    data.backbone: clip-l14
reference: {method: HypBrain}
detail: Janus-Pro, HypBrain
