# Algonauts 2025 with every setting that the paper states. docs/models.md lists what it leaves open.
# NOT PAST-ONLY: TRIBE's audio features hear the future, and whole-run cleaning sees it. Every score
# table is labelled so. algonauts.yaml is the past-only version.
results: results
datasets:
  algonauts:
    layout: algonauts
    root: algonauts_2025.competitors  # the DataLad clone
    tr: 1.49
    lag_tr: 3                         # 4.47 s
    modalities: [video, audio, text]
    splits: [random, season6]
    cleaning: {mode: whole-run}
    splitting: {test_share: 0.2}
    scaling: {components: all}        # every feature column
features:  # TRIBE's; docs/features.md lists the differences that remain
  video: {checkpoint: facebook/vjepa2-vitg-fpc64-256, frames: 64, hz: 2, layers: [0.5, 0.75, 1]}
  audio: {checkpoint: facebook/w2v-bert-2.0, mode: tribe, layers: [0.5, 0.75, 1]}
  text: {checkpoint: meta-llama/Llama-3.2-3B, start_token: false, layers: [0.5, 0.75, 1]}  # gated
models: [neuroworld, linear, tribe, mirage, brainvista, persistence, ar, arx]
horizons: [20, 50, 100]
prefix_tr: 1
model_settings:
  preset: published  # the baselines at the sizes of their own papers
  neuroworld:
    dynamics:
      window_tr: 20
      encoder_rate: 1.0  # the paper has one learning rate
      schedule: {epochs: 50, batch_size: 16, learning_rate: 0.0002, warmup_steps: 100}
    readout:
      schedule: {epochs: 200, batch_size: 16, learning_rate: 0.001, warmup_steps: 500}
decoding: {spins: 1000}
