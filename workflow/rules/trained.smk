# Model folders that stand alone, and the leave-subjects-out experiment.

from neuroworld.plan import fits as plan_fits
from neuroworld.plan import trained as plan_trained

FOLDER = MODEL.replace("{modalities}", "all")
FOLD = f"{DATASET}/left_out/{{fold}}"


wildcard_constraints:
    fold=r"\d+",


rule bundle:
    """Complete a model's folder for `neuroworld.load`, with intervals calibrated on `val`."""
    input:
        recipe=recipe(plan_trained.bundle),
        weights=f"{FOLDER}/weights.safetensors",
        val=SAMPLES["val"],
        scalers=SAMPLES["scalers"],
        parcels=PARCELS,
        atlas=ATLAS,
        features=planned(plan_fits.feature_manifests),
    output:
        description=f"{FOLDER}/model.json",
        calibration=f"{FOLDER}/calibration.safetensors",
        scalers=f"{FOLDER}/scalers.safetensors",
        parcels=f"{FOLDER}/parcels.tsv",
        atlas=f"{FOLDER}/atlas/files.json",
    log:
        f"{LOGS}/{{dataset}}/bundle/{{split}}/{{model}}/{{seed}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule leave_out:
    """Take one fold of subjects out of `train` and `val`."""
    input:
        unpack(planned(plan_trained.first_split)),
        recipe=recipe(plan_trained.removal),
    output:
        train=f"{FOLD}/train.safetensors",
        val=f"{FOLD}/val.safetensors",
    log:
        f"{LOGS}/{{dataset}}/leave_out/{{fold}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule fit_left_out:
    """Train both stages of a world model without a fold's subjects."""
    input:
        recipe=recipe(plan_trained.refit),
        train=rules.leave_out.output.train,
        val=rules.leave_out.output.val,
    output:
        weights=f"{FOLD}/{{model}}/weights.safetensors",
    log:
        f"{LOGS}/{{dataset}}/fit_left_out/{{fold}}/{{model}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule score_left_out:
    """Adapt to each of a fold's subjects on minutes of `train` film, and score them on `test`."""
    input:
        unpack(planned(plan_trained.references)),
        recipe=recipe(plan_trained.adaptation),
        weights=rules.fit_left_out.output.weights,
        series=planned(plan_fits.series),
        features=planned(plan_fits.feature_manifests),
    output:
        scores=f"{FOLD}/{{model}}/scores.tsv",
    log:
        f"{LOGS}/{{dataset}}/score_left_out/{{fold}}/{{model}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule join_left_out:
    """Join the folds' scores."""
    input:
        recipe=recipe(plan_trained.joining),
        folds=planned(plan_trained.fold_scores),
    output:
        table=f"{DATASET}/figures/adaptation.tsv",
    log:
        f"{LOGS}/{{dataset}}/join_left_out.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
