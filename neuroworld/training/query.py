"""All that a forecaster is allowed to see."""

from dataclasses import dataclass

from torch import Tensor

AVERAGE = -1  # the subject index that asks for the average person


@dataclass(frozen=True)
class Query:
    """B rollouts from H0 observed volumes, for H steps. Position 0 is the first observed volume.

    The bins run from `history_tr` before position 0 to the position before the last target.
    """

    prefix: Tensor  # (B, H0, parcels)
    stimulus: Tensor  # (B, history_tr + H0 + H - 1, features)
    shown: Tensor  # (B, history_tr + H0 + H - 1) bool; False for padding, the paper's q
    subject: int  # the same for the whole batch, or AVERAGE
    history_tr: int

    @property
    def positions(self) -> int:
        """H0 + H - 1: position t is where volume t + 1 is predicted."""
        return self.stimulus.shape[1] - self.history_tr

    @property
    def horizon(self) -> int:
        return self.positions - self.prefix.shape[1] + 1

    def lagged(self, lag_tr: int) -> tuple[Tensor, Tensor]:
        """The stimulus and its mask, shifted so that position t holds bin t - `lag_tr`."""
        span = slice(self.history_tr - lag_tr, self.history_tr - lag_tr + self.positions)
        return self.stimulus[:, span], self.shown[:, span]
