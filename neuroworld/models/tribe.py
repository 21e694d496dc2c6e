"""TRIBE's stimulus encoder with a causal mask. It never reads fMRI."""

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Encoding
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Batch, Corpus, Query
from neuroworld.training.layers import SubjectHead, width_for
from neuroworld.training.loop import Pace, Session, Task, train_module
from neuroworld.training.transformer import CausalTransformer


class Model(Forecaster):
    def __init__(self, info: StudyInfo, settings: Encoding) -> None:
        super().__init__(info, settings)
        self.window_tr = max(2, volumes_in(settings.context_s, info.tr_s))
        self.history_tr = info.lag_tr + self.window_tr
        self.width = width_for(settings.transformer, info)
        share = self.width // max(1, len(info.modalities))
        self.streams = nn.ModuleList(
            self.stream(groups, width, share) for groups, width in info.modalities.values()
        )
        self.trunk = CausalTransformer(self.width, settings.transformer, self.window_tr)
        self.head = SubjectHead(info, self.width)

    def stream(self, groups: int, width: int, share: int) -> nn.Module:
        """What maps one modality's joined layer groups to its `share` of the trunk's width."""
        return nn.Linear(groups * width, share)

    def forecast(self, query: Query) -> Tensor:
        bins = query.stimulus[:, : query.stimulus.shape[1] - self.info.lag_tr]
        columns = self.info.columns.values()
        parts = [embed(bins[..., span]) for embed, span in zip(self.streams, columns, strict=True)]
        if self.training and parts:
            # Drawn once per batch; one modality always survives.
            draws = torch.rand(len(parts), device=bins.device)
            kept = (draws > self.settings.modality_dropout) | (draws == draws.max())
            parts = [part * keep for part, keep in zip(parts, kept, strict=True)]
        tokens = torch.cat([bins[..., :0], *parts], -1)
        hidden = self.trunk(nn.functional.pad(tokens, (0, self.width - tokens.shape[-1])))
        return self.head(hidden[:, -query.horizon :], query.subject)

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        schedule = self.settings.schedule
        epoch = train.epoch(
            min(self.window_tr, train.auto_stride), schedule.batch_size, personal=True
        )

        def error(batch: Batch) -> Tensor:
            windows = train.windows(batch, self.window_tr + 1, self.history_tr)
            return windows.error(self.forecast(windows.query))

        def pace(name: str, _: Tensor) -> Pace:
            personal = name.startswith(("head.weight", "head.bias"))
            return Pace(decay=self.settings.subject_decay if personal else 1)

        task = Task(self.name, self, epoch, error, lambda: self.judge(val, self.window_tr), pace)
        train_module(task, schedule, session)
