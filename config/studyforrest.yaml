# Real brains on a laptop: 15 people watching Forrest Gump, with the film's annotations as the
# stimulus. The open data are downloaded; no movie, backbone or GPU is needed.
# Data: Hanke et al. 2016, Scientific Data 3:160092, and the studyforrest annotators.
results: results
datasets:
  studyforrest:
    layout: studyforrest
    lag_tr: 1
    # root: studyforrest  # a folder that holds both upstream repositories, instead of downloading
models: [neuroworld-plus, neuroworld, linear, tribe, mirage, brainvista, persistence, ar, arx]
horizons: [20, 50, 100]
