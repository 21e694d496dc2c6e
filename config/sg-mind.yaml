# SG-MIND with the paper's TR, lag and backbones: CBIG's fsaverage6 files, five clips a run.
# docs/studies.md shows the two tables to write.
results: results
datasets:
  sg-mind:
    layout: table
    root: SG-MIND      # holds runs.tsv and stimuli.tsv
    space: fsaverage6
    tr: 0.719
    lag_tr: 6          # 4.31 s
    modalities: [video, audio]
    splits: [random]
    parcellation: {atlas: schaefer1000, confounds: none}
    cleaning: {mode: scale}  # CBIG's pipeline has regressed and filtered the runs already
features:
  video: {checkpoint: facebook/vjepa2-vitg-fpc64-256}
  audio: {checkpoint: facebook/w2v-bert-2.0}
models: [neuroworld, linear, tribe, mirage, brainvista, persistence, ar, arx]
horizons: [20]
decoding: {spins: 1000}  # as in the paper; the default is enough for a single term to pass
