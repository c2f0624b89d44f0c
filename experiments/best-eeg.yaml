# The same for EEG and MEG. Single trials are kept, as their spread shows the noise.
extends: best
model:
  time_bins: [25, 50, 100]
data:
  average: false
