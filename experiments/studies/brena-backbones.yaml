title: BRENA, backbones
description: >
  The paper's eight backbones. A plain ViT gives its class token and a 4×4 grid, and once more
  all its tokens, as the paper seems to use them.
seeds: [0, 1, 2]
options: {data.backbone: ip-adapter-plus, data.grid: 4}
grid:
  backbone:
    IP-Adapter-Plus: {data.backbone: ip-adapter-plus}
    BLIP-Diffusion: {data.backbone: blip-diffusion}
    OpenFlamingo: {data.backbone: openflamingo, data.grid: null}
    CLIP B/16: {data.backbone: clip-b16}
    CLIP B/16, all tokens: {data.backbone: clip-b16, data.grid: null}
    CLIP B/32: {data.backbone: clip-b32}
    CLIP B/32, all tokens: {data.backbone: clip-b32, data.grid: null}
    CLIP L/14: {data.backbone: clip-l14}
    CLIP L/14, all tokens: {data.backbone: clip-l14, data.grid: null}
    DINO B/16: {data.backbone: dino-b16}
    DINO B/16, all tokens: {data.backbone: dino-b16, data.grid: null}
    DINOv2 B/14: {data.backbone: dinov2-base}
    DINOv2 B/14, all tokens: {data.backbone: dinov2-base, data.grid: null}
parts:
  - title: Within a subject
    config: brena
    subjects: each
    published: backbones-within
    rows:
      ridge on IP-Adapter-Plus: {config: ridge, data.backbone: ip-adapter-plus}
  - title: Leaving one subject out
    config: brena-loso
    subjects: leave-one-out
    published: backbones-leave-one-out
