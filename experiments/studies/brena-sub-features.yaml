title: BRENA, sub-feature groups
description: >
  The paper finds IP-Adapter-Plus's sub-features 0, 2 and 4 on an image's foreground, and 3 and
  13 on its background. With another backbone those names mean nothing.
seeds: [0, 1, 2]
options: {data.backbone: ip-adapter-plus, data.grid: 4}
grid:
  sub-features:
    all: {data.tokens: null}
    foreground + background: {data.tokens: [0, 2, 3, 4, 13]}
    foreground + rest: {data.tokens: [0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 15]}
    background + rest: {data.tokens: [1, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}
    foreground: {data.tokens: [0, 2, 4]}
    background: {data.tokens: [3, 13]}
    rest: {data.tokens: [1, 5, 6, 7, 8, 9, 10, 11, 12, 14, 15]}
parts:
  - title: Within a subject
    config: brena
    subjects: each
    published: sub-features-within
    rows:
      ridge on all: {config: ridge, data.tokens: null}
  - title: Leaving one subject out
    config: brena-loso
    subjects: leave-one-out
    published: sub-features-leave-one-out
