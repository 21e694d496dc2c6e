# Algonauts 2025 with the paper's lag, backbones and splits, and past-only features.
# paper.yaml follows the paper throughout. docs/studies.md says how to get the data.
results: results
datasets:
  algonauts:
    layout: algonauts
    root: algonauts_2025.competitors  # the DataLad clone
    tr: 1.49
    lag_tr: 3                         # 4.47 s
    modalities: [video, audio, text]
    splits: [random, season6]
    # partial: true                   # use the files that have been fetched so far
    # tasks: [friends]                # leave Movie10 out
features:
  video: {checkpoint: facebook/vjepa2-vitg-fpc64-256}
  audio: {checkpoint: facebook/w2v-bert-2.0}
  text: {checkpoint: meta-llama/Llama-3.2-3B}  # gated: ask for access, then `hf auth login`
models: [neuroworld, linear, tribe, mirage, brainvista, persistence, ar, arx]
horizons: [20, 50, 100]
decoding: {spins: 1000}  # as in the paper; the default is enough for a single term to pass
