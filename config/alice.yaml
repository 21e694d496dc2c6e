# A real backbone predicting real brains, on a laptop: 27 people heard 12 minutes of Alice's
# Adventures in Wonderland. The open data and a small language model are downloaded.
# Data: Brennan et al. 2016, Brain and Language 157-158:81 (CC BY 4.0).
results: results
datasets:
  alice:
    layout: alice
    splits: [cv]  # the story is short, so each part of it is tested once
    # root: Thesis  # a copy of the upstream repository, instead of downloading
features:
  text: {checkpoint: HuggingFaceTB/SmolLM2-135M}
models: [neuroworld-plus, linear, persistence, ar, arx]
