# Your own study from fMRIPrep. Each run's events.tsv names its movies under `stim_file`.
# Run the `check` target first. docs/studies.md has the details.
results: results
datasets:
  study:
    layout: fmriprep
    root: bids/derivatives/fmriprep
    bids: bids                      # the raw folder, with events.tsv files and stimuli/
    splits: [cv]                    # tests all the film, in five folds; `random` holds out a fifth
    # tasks: [movie]                # by default every task that shows a movie or sound
    # space: MNI152NLin2009cAsym    # by default one that the atlas is in
    # stimuli: stimuli.tsv          # groups, splits, transcripts, or movies kept elsewhere
    parcellation:
      atlas: schaefer1000
      confounds: basic              # six motion, white matter and CSF
      # max_fd_mm: 0.5
# features: {preset: fast, transcribe: true}
