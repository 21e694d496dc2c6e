"""What `neuroworld` owes to LDL, to SIGReg and to a latent that is not trained to reconstruct.

Run as `python -m benchmarks.ablations results/studyforrest/samples/given`. Scores are on `val`.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.fitting import Sides, fitted, paired_difference, pearson, read_sides
from neuroworld.hardware import choose_dtype
from neuroworld.models.base import Forecaster, build
from neuroworld.models.neuroworld import Model
from neuroworld.settings import Compute
from neuroworld.training.corpus import Batch, Corpus, mean_loss
from neuroworld.training.loop import Session, Task, train_module
from neuroworld.training.settings import Schedule
from neuroworld.world.ldl import dynamics_task
from neuroworld.world.model import WorldModel

FROZEN = {"encoder_rate": 0, "sigreg_weight": 0}
RECONSTRUCTED = "The encoder trained to reconstruct, then frozen"
ROWS: dict[str, dict[str, Any]] = {
    "`neuroworld`": {},
    "One epoch of LDL": {"schedule": {"epochs": 1}},
    "No SIGReg": {"sigreg_weight": 0},
    RECONSTRUCTED: FROZEN,
    "The encoder frozen at its whitening": FROZEN,
    "`encoder_rate: 1`": {"encoder_rate": 1},
    "`encoder_rate: 1`, no SIGReg": {"encoder_rate": 1, "sigreg_weight": 0},
}


def with_reconstructed_latent(sides: Sides, settings: dict[str, Any]) -> Forecaster:
    """The same encoder is first trained as an autoencoder; the rest is LDL and LRD as ever."""
    train, val = Corpus(sides["train"]), Corpus(sides["val"])
    model = build("neuroworld", train.info, settings)
    world = model.world
    assert isinstance(model, Model) and isinstance(world, WorldModel)
    session = Session(0, choose_dtype(Compute(), model.device) == torch.bfloat16, log=model.log)
    torch.manual_seed(0)
    nn.init.orthogonal_(world.encoder.mix)
    autoencoder = nn.Sequential(world.encoder, nn.Linear(world.latents, train.info.parcels))

    def error(corpus: Corpus, batch: Batch) -> Tensor:
        windows = corpus.windows(batch, 21, 0)
        return windows.error(autoencoder(windows.bold[:, 1:]))

    judged = val.validation_batches(20, personal=False)
    task = Task(
        "autoencoder",
        autoencoder,
        train.epoch("auto", 16, personal=False),
        lambda batch: error(train, batch),
        lambda: {"val_loss": mean_loss(judged, lambda batch: error(val, batch))},
    )
    train_module(task, Schedule(epochs=10, learning_rate=2e-3), session)
    with torch.no_grad():  # the predictor expects latents of unit variance
        world.encoder.mix /= world.encoder(train.bold[train.valid]).std()
    train_module(dynamics_task(world, train, val), world.settings.schedule, session)
    model.fit_readout(train, val, session)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a split's folder of samples")
    parser.add_argument("--epochs", type=int, nargs=2, default=[50, 200], help="of LDL and LRD")
    arguments = parser.parse_args()
    sides, (ldl, lrd) = read_sides(arguments.samples), arguments.epochs
    print("| Model | `val` pearson | Against the first row (95% interval) | Kept epoch | ", end="")
    print("Effective rank, kept and last | Latent SD |\n" + "|---" * 6 + "|")
    first = None
    for name, changes in ROWS.items():
        dynamics = {"schedule": {"epochs": ldl}} | changes
        settings = {"dynamics": dynamics, "readout": {"schedule": {"epochs": lrd}}}
        if name == RECONSTRUCTED:
            model = with_reconstructed_latent(sides, settings)
        else:
            model = fitted("neuroworld", sides, settings)
        parts = pearson(model, sides["val"])
        gap = "" if first is None else paired_difference(parts, first)
        first = parts if first is None else first
        log = [row for row in model.log if row["stage"] == "LDL"]
        (kept,) = (row for row in log if row["kept"])
        ranks = f"{kept['effective_rank']:.0f}, {log[-1]['effective_rank']:.0f}"
        spread = model.latents(sides["val"].bold).std()
        value = parts.mean().item()
        row = f"| {name} | {value:.3f} | {gap} | {kept['epoch']} | {ranks} | {spread:.2f} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
