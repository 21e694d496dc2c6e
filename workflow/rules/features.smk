# From movies, transcripts and annotations to features, once per stimulus.

from neuroworld.plan import data as plan_data
from neuroworld.plan import features as plan_features

WEIGHTS = f"{RESULTS}/backbones/{{backbone}}.json"


rule fetch_backbone:
    """Download one pretrained model into the Hugging Face cache."""
    input:
        recipe=recipe(plan_features.weights),
    output:
        weights=WEIGHTS,
    log:
        f"{LOGS}/fetch_backbone/{{backbone}}.log",
    wildcard_constraints:
        backbone="video|audio|text|transcribe",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule transcribe:
    """Make word tables with Whisper for a batch of stimuli that have none."""
    input:
        recipe=recipe(plan_features.transcription),
        weights=WEIGHTS.replace("{backbone}", "transcribe"),
        prepared=planned(plan_data.prepared),
    output:
        manifest=f"{DATASET}/transcripts/batch-{{batch}}.json",
    log:
        f"{LOGS}/{{dataset}}/transcribe/{{batch}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule extract:
    """Run one frozen backbone over a batch of stimuli."""
    input:
        recipe=recipe(plan_features.extraction),
        weights=WEIGHTS.replace("{backbone}", "{modality}"),
        transcripts=planned(plan_features.transcripts),
        prepared=planned(plan_data.prepared),
    output:
        manifest=FEATURES,
    log:
        f"{LOGS}/{{dataset}}/extract/{{modality}}-{{batch}}.log",
    wildcard_constraints:
        batch=r"[1-9]\d*",
    conda:
        EXTRACTION_ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule events:
    """Turn all the annotation tables of one modality into features."""
    input:
        recipe=recipe(plan_features.events),
        prepared=planned(plan_data.prepared),
    output:
        manifest=FEATURES,
    log:
        f"{LOGS}/{{dataset}}/events/{{modality}}-{{batch}}.log",
    wildcard_constraints:
        batch="0",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
