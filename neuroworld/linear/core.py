"""All that `neuroworld-plus`, `arx` and `ar` fit in closed form, and the order of the fit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.dynamics import Judge, LatentDynamics, OwnDynamics, Series
from neuroworld.linear.lags import autocorrelation
from neuroworld.linear.response import Run, Runs, StimulusResponse
from neuroworld.linear.settings import CoreSettings
from neuroworld.training.corpus import Corpus, Query

OWN_VOLUMES, SHARED_VOLUMES = 12_000, 45_000  # for what all subjects share; more only cost time

Encode = Callable[[Tensor], Tensor]  # (..., parcels) to (..., latents)


class Core(nn.Module):
    def __init__(self, info: StudyInfo, latents: int, lags: int, settings: CoreSettings) -> None:
        super().__init__()
        # A subject's maps, one for each number of lags, hold no more numbers than their data.
        volumes = info.train_volumes // len(info.subjects)
        inputs = min(latents, max(1, volumes // sum(range(1, lags + 1))))
        self.response = StimulusResponse(info, latents, inputs, settings)
        inputs *= settings.subject_dynamics
        self.dynamics = LatentDynamics(len(info.subjects), latents, lags, inputs)
        self.own_latents = OwnDynamics(latents, settings.own_lags)
        self.own_parcels = OwnDynamics(info.parcels, settings.own_lags)

    def runs(
        self, corpora: Sequence[Corpus], encode: Encode, evoke: Callable[[Query], Tensor]
    ) -> Runs:
        """Each subject's runs. `evoke` is called once for each stretch of film."""
        runs = defaultdict(list)
        for corpus in corpora:
            by_length = sorted(enumerate(corpus.segments), key=lambda item: item[1].volumes)
            evoked = {
                bin_row: evoke(corpus.whole(index, self.response.history_tr).query)[0]
                for bin_row, index in {segment.bin_row: i for i, segment in by_length}.items()
            }
            for segment in corpus.segments:
                bold, valid = corpus.bold[segment.rows], corpus.valid[segment.rows].float()
                shared = evoked[segment.bin_row][: segment.volumes]
                runs[segment.subject].append(Run(bold, encode(bold), shared, valid))
        return dict(runs)

    def fit_dynamics(self, runs: Runs, judge: Judge | None) -> None:
        """Model what the response leaves. With no `judge`, penalties stay as they were chosen."""
        every_run = [(run, subject) for subject, own in runs.items() for run in own]
        volumes = sum(len(run.valid) for run, _ in every_run)
        some = every_run[:: 1 + volumes // OWN_VOLUMES]
        self.own_parcels.fit((run.bold, run.valid) for run, _ in some)
        self.own_latents.fit((self.response.intrinsic(*pair), pair[0].valid) for pair in some)
        stride, own = 1 + volumes // SHARED_VOLUMES, self.own_latents.maps
        self.dynamics.fit(list(runs), lambda s: self._intrinsic(runs, s), stride, own, judge)

    def add_subject(self, subject: int, corpus: Corpus, runs: Runs) -> None:
        self.response.add_subject(subject, runs[subject], autocorrelation(corpus))
        self.dynamics.add_subjects([subject], lambda s: self._intrinsic(runs, s))

    def _intrinsic(self, runs: Runs, subject: int) -> Iterator[Series]:
        return ((self.response.intrinsic(run, subject), run.valid) for run in runs[subject])
