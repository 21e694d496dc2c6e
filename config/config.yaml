# The demo: a small simulated study, sent through the same rules as real data.
results: results
datasets:
  demo:
    layout: simulated
    # With HCP's TR, rollouts cover a one-minute movie. Five of the ten are tested, since an
    # interval takes five independent units of film.
    simulation: {tr_s: 0.72}
    splitting: {test_share: 0.5}

# Real pretrained weights of the paper's three families, sized for a laptop.
features:
  video: {checkpoint: facebook/vjepa2-vitl-fpc64-256, frames: 4, size_px: 64, window_s: 1}
  audio: {checkpoint: facebook/w2v-bert-2.0, window_s: 1}
  text: {checkpoint: HuggingFaceTB/SmolLM2-135M}

models: [neuroworld-plus, neuroworld, persistence, ar, arx]
horizons: [20]

# Fewer latents than parcels, and far shorter schedules than the paper's, to keep the demo quick.
model_settings:
  neuroworld-plus: {dynamics: {latents: 64}}
  neuroworld:
    dynamics:
      schedule: {epochs: 2, learning_rate: 0.0003, warmup_steps: 20}
    readout:
      schedule: {epochs: 6, learning_rate: 0.005, warmup_steps: 20}
