# Any study, described by two tables. Run the `check` target first.
#
#   runs.tsv      subject  run  stimulus  bold  tr   and optionally onset_s, confounds, space, ...
#   stimuli.tsv   stimulus  video                    and optionally transcript, group, split, ...
#
# docs/studies.md lists every column.
results: results
datasets:
  study:
    layout: table
    root: study                 # holds the two tables; paths in them are relative to it
    splits: [cv]                # tests all the film, in five folds; `given` follows a `split` column
    # tr: 1.5                   # for runs with none in the table or a sidecar
    # end_slack_s: 90           # if the scanner ran on for more than 30 s after the movie
    # lag_tr: 3                 # by default 4.5 s in whole volumes
    # space: MNI152NLin6Asym    # for volumes whose file names do not say
    # modalities: [video, audio]
# features: {preset: fast, transcribe: true}
