title: BRENA, within a subject
description: >
  Every method keeps its own settings, and has BRENA's channels and targets. The published
  baselines had their own.
seeds: [0, 1, 2]
subjects: each
published: methods-within
options: {data.backbone: ip-adapter-plus, data.grid: 4, data.channels: visual}
grid:
  method:
    BRENA: {config: brena}
    UBP: {config: ubp}
    ATM-S: {config: atm-s}
    NICE: {config: nice}
    NICE-SA: {config: nice-sa}
    NICE-GA: {config: nice-ga}
    ridge: {config: ridge}
