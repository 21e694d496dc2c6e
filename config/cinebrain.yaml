# CineBrain with the paper's TR, lag and backbones. docs/studies.md describes its two forms of fMRI.
# The whole-cortex form is on ModelScope, as CineBrain_fMRI_CIFTI.
results: results
datasets:
  cinebrain:
    layout: cinebrain
    root: CineBrain             # holds sub-0001 to sub-0006 and videos/, unpacked
    tr: 0.8
    lag_tr: 0                   # a 4 s delay is built into the runs
    # Sound is used if the clips have it, or if audio/ holds files named like them: 000000.wav.
    splits: [random]            # `last2` holds out each subject's last two runs
    # If `check` finds that sub-0005 is a copy of sub-0001, as has been reported:
    # subjects: [sub-0001, sub-0002, sub-0003, sub-0004, sub-0006]
features:
  video: {checkpoint: facebook/vjepa2-vitg-fpc64-256}
  audio: {checkpoint: facebook/w2v-bert-2.0}
models: [neuroworld, linear, tribe, mirage, brainvista, persistence, ar, arx]
horizons: [20]
decoding: {spins: 1000}  # as in the paper; the default is enough for a single term to pass
