title: BRENA, channel groups
description: Occipital (o), parieto-occipital (po) and parietal (p) channels, and their unions.
seeds: [0, 1, 2]
options: {data.backbone: ip-adapter-plus, data.grid: 4}
grid:
  channels:
    o+p+po: {data.channels: o+p+po}
    o+po: {data.channels: o+po}
    o+p: {data.channels: o+p}
    p+po: {data.channels: p+po}
    o: {data.channels: o}
    po: {data.channels: po}
    p: {data.channels: p}
parts:
  - title: Within a subject
    config: brena
    subjects: each
    published: channels-within
    rows:
      ridge on o+p+po: {config: ridge, data.channels: o+p+po}
  - title: Leaving one subject out
    config: brena-loso
    subjects: leave-one-out
    published: channels-leave-one-out
