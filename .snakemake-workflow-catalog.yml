usage:
  mandatory-flags:
    desc: >-
      The rules are planned by the neuroworld package, so install it beside Snakemake first.
      Without --configfile, the workflow runs a small simulated study.
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
