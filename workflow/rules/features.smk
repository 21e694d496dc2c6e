# From movies, transcripts and annotations to features, once per stimulus.


rule fetch_backbone:
    """Download one pretrained model into the Hugging Face cache."""
    input:
        recipe=recipe(
            "stimuli.checkpoints:fetch_backbone",
            backbone=lambda w: w.backbone,
            checkpoint=checkpoint_of,
            files=local_weights,
        ),
    output:
        weights=WEIGHTS,
    log:
        f"{LOGS}/fetch_backbone/{{backbone}}.log",
    priority: 100  # so that a gated model stops the run before any long job
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule transcribe:
    """Make word tables with Whisper for a batch of stimuli that have none."""
    input:
        media=user_files(lambda w: media_of(study(w).untranscribed(w.batch))),
        weights=WEIGHTS.format(backbone="transcribe"),
        recipe=recipe(
            "stimuli.whisper:write_batch",
            stimuli=lambda w: study(w).untranscribed(w.batch),
            language=getattr(CONFIG.features.transcribe, "language", None),
            cache=CONFIG.cache_folder,
        ),
    output:
        manifest=TRANSCRIPTS,
    log:
        f"{LOGS}/{{dataset}}/transcribe/{{batch}}.log",
    conda:
        ENVIRONMENT
    threads: all_cores
    resources:
        **needs(**EXTRACTION, gpu=True),
    script:
        JOB


rule extract:
    """Run one frozen backbone over a batch of stimuli."""
    input:
        media=user_files(lambda w: media_of(batch(w))),
        weights=WEIGHTS.format(backbone="{modality}"),
        transcripts=transcripts,
        first_of_pass=first_of_pass,  # which leaves this job's features in the cache too
        recipe=recipe(
            "stimuli.extract:write_batch",
            plugins=lambda w: backbone_modules(backbone(w).input),
            modality=lambda w: w.modality,
            settings=backbone,
            other_layers=other_layers,
            stimuli=batch,
            cache=CONFIG.cache_folder,
        ),
    output:
        manifest=FEATURES,
    log:
        f"{LOGS}/{{dataset}}/extract/{{modality}}-{{batch}}.log",
    wildcard_constraints:
        batch=r"[1-9]\d*",
    conda:
        str(ROOT / "envs/adapters.yaml") if ADAPTED else ENVIRONMENT
    threads: lambda w: all_cores(w) if has_weights(w) else 1
    resources:
        **needs(**EXTRACTION, gpu=has_weights),
    script:
        JOB


rule events:
    """Turn all the annotation tables of one modality into features."""
    input:
        media=user_files(lambda w: media_of(batch(w))),
        recipe=recipe("stimuli.events:write_modality", modality=lambda w: w.modality, stimuli=batch),
    output:
        manifest=FEATURES,
    log:
        f"{LOGS}/{{dataset}}/events/{{modality}}-{{batch}}.log",
    wildcard_constraints:
        batch="0",
    group:
        "inputs"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB
