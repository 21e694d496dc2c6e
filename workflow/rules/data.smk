# From a study's files to its tables, its atlas and its raw parcel series.


rule prepare:
    """Make the files of a generated study: simulate it, or download and convert it."""
    input:
        upstream=lambda w: plain(study(w).tables.upstream),
        recipe=recipe(
            generator, settings=generator_settings, upstream=lambda w: study(w).tables.upstream
        ),
    output:
        manifest=PREPARED,
    log:
        f"{LOGS}/{{dataset}}/prepare.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=3000, minutes=120),
    script:
        JOB


rule stage:
    """Write out a study's two tables as its layout was read, for the user to see."""
    input:
        recipe=recipe(
            "datasets.table:write_tables",
            viewings=lambda w: study(w).tables.viewings,
            stimuli=lambda w: list(study(w).tables.stimuli.values()),
            folders=lambda w: sorted({str(path.parent) for path in study(w).files}),
        ),
    output:
        **STAGED,
    log:
        f"{LOGS}/{{dataset}}/stage.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule fetch_atlas:
    """List a study's parcels, and fetch its atlas in every space that its runs are in."""
    input:
        files=user_files(atlas_files),
        recipe=recipe("fmri.parcels:fetch_atlas", source=lambda w: study(w).atlas),
    output:
        parcels=PARCELS,
        atlas=ATLAS,
    log:
        f"{LOGS}/{{dataset}}/fetch_atlas.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule parcellate:
    """Average one subject's runs into parcels, with their confounds and censoring."""
    input:
        scans=user_files(lambda w: files_of(study(w).scans[w.subject])),
        parcels=PARCELS,
        atlas=ATLAS,
        recipe=recipe(
            "fmri.parcellate:write_subject",
            scans=lambda w: study(w).scans[w.subject],
            settings=lambda w: study(w).settings.parcellation,
        ),
    output:
        manifest=SERIES,
    log:
        f"{LOGS}/{{dataset}}/parcellate/{{subject}}.log",
    group:
        "inputs"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=2000),
    script:
        JOB


# Arrays cost less than a job's start, so all subjects who have no image share one job.
use rule parcellate as parcellate_arrays with:
    input:
        scans=user_files(lambda w: files_of(*study(w).arrays.values())),
        parcels=PARCELS,
        atlas=ATLAS,
        recipe=recipe(
            "fmri.batch:write_subjects",
            scans=lambda w: study(w).arrays,
            settings=lambda w: study(w).settings.parcellation,
        ),
    output:
        manifest=ARRAY_SERIES,
    log:
        f"{LOGS}/{{dataset}}/parcellate/parcel.arrays.log",
