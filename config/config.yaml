# The demo: a small simulated study, sent through the same rules as real data.
results: results
datasets:
  demo:
    layout: simulated

# Real pretrained weights of the paper's three families, sized for a laptop.
features:
  video: {checkpoint: facebook/vjepa2-vitl-fpc64-256, frames: 4, size_px: 64, window_s: 1}
  audio: {checkpoint: facebook/w2v-bert-2.0, window_s: 1}
  text: {checkpoint: HuggingFaceTB/SmolLM2-135M}

models: [neuroworld, neuroworld-plus, persistence, ar, arx]
horizons: [20]

# Far shorter schedules than the paper's, to keep the demo quick.
model_settings:
  neuroworld:
    dynamics:
      schedule: {epochs: 2, learning_rate: 0.0003, warmup_steps: 20}
    readout:
      schedule: {epochs: 6, learning_rate: 0.005, warmup_steps: 20}
