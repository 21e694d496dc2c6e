"""The causality audit: on the user's own trained model, the future must not move a forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples
from neuroworld.errors import raise_faults
from neuroworld.evaluation import protocol
from neuroworld.models.base import Forecaster

PROBES = 3
TOLERANCE = 1e-4  # in standard deviations of BOLD: rounding, not signal


def audit_model(model: Forecaster, test: Samples, horizon: int, prefix_tr: int) -> pd.DataFrame:
    """Perturb what a forecast may not use, and return how far each perturbation moved it."""
    rng, requests = np.random.default_rng(0), protocol.rollouts(test, horizon, prefix_tr)
    noise = rng.standard_normal(test.bold.shape, np.float32)
    scrambled = (3 * rng.standard_normal(test.stimulus.shape, np.float32)).astype(np.float16)
    changes: dict[str, float] = {}
    for probe, index in enumerate(np.linspace(0, len(requests) - 1, PROBES).astype(int)):
        request = requests[index]
        segment = test.segments[request.segment]
        origin = segment.row + request.origin
        expected = protocol.forecast(model, test, [request])[origin + 1 :][: request.steps]

        prefix = slice(origin + 1 - request.known, origin + 1)
        bold = noise.copy()
        bold[prefix] = test.bold[prefix]
        steps = max(1, request.steps * probe // PROBES)
        past = slice(segment.bin_row - segment.history, segment.bin_row + request.origin + steps)
        stimulus = scrambled.copy()
        stimulus[0], stimulus[past] = test.stimulus[0], test.stimulus[past]
        neighbours = requests[max(0, index - 2) : index + 3]
        trials = {
            "later stimulus": (replace(test, stimulus=stimulus), [request], steps),
            "fMRI other than the origin": (replace(test, bold=bold), [request], request.steps),
            "other rollouts": (test, neighbours, request.steps),
        }
        for check, (samples, asked, compared) in trials.items():
            found = protocol.forecast(model, samples, asked)[origin + 1 :][:compared]
            change = float(np.abs(found - expected[:compared]).max())
            changes[check] = max(change, changes.get(check, 0.0))

    table = pd.DataFrame(changes.items(), columns=["check", "largest_change"])
    table["passed"] = table["largest_change"] <= TOLERANCE
    raise_faults(
        [
            f"The causality audit failed for {model.name}: changing {row.check} moved a forecast "
            f"by {row.largest_change:.3g}. Its scores would be wrong; please report this."
            for row in table[~table["passed"]].itertuples()
        ]
    )
    return table
