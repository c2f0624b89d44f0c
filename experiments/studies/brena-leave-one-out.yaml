title: BRENA, leaving one subject out
description: >
  Every method keeps its own settings, and has BRENA's channels and targets. The published
  baselines had their own. Ridge has weights for each subject, so it cannot take part.
seeds: [0, 1, 2]
subjects: leave-one-out
published: methods-leave-one-out
options: {data.backbone: ip-adapter-plus, data.grid: 4, data.channels: visual}
grid:
  method:
    BRENA: {config: brena-loso}
    UBP: {config: ubp, model.lr: 1e-5}
    ATM-S: {config: atm-s}
    NICE: {config: nice}
    NICE-SA: {config: nice-sa}
    NICE-GA: {config: nice-ga}
