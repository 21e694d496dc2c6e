"""Every forecaster's name, settings and traits. The Snakefile reads this: no torch here."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from neuroworld.settings import Settings
from neuroworld.training.settings import Probability, Schedule, Size, Transformer
from neuroworld.world.settings import Dynamics, Readout, World


@dataclass(frozen=True)
class Entry:
    module: str  # which holds the class `Model`
    two_stage: bool = False  # a world model, trained by the rules `ldl` and `lrd`
    closed_form: bool = False  # no epochs and no GPU; every random seed gives the same fit
    sees_stimulus: bool = True


MODELS = {
    "neuroworld": Entry("models.neuroworld", two_stage=True),
    "neuroworld-plus": Entry("models.neuroworld_plus", two_stage=True),
    "linear": Entry("models.linear", closed_form=True),
    "tribe": Entry("models.tribe"),
    "mirage": Entry("models.mirage"),
    "brainvista": Entry("models.brainvista"),
    "persistence": Entry("models.persistence", closed_form=True, sees_stimulus=False),
    "ar": Entry("models.ar", closed_form=True, sees_stimulus=False),
    "arx": Entry("models.arx", closed_form=True),
}


class Fixed(Settings):
    """A model with nothing to set: all its choices are made on `val`."""


class Linear(Settings):
    window_tr: PositiveInt = 5
    """Bins in each regression, of which the newest is `lag_tr` (at least 1) before the target."""


class Encoding(Settings):
    transformer: Transformer = Transformer(dropout=0.3)
    context_s: PositiveFloat = 30.0
    """How far back attention reaches."""
    modality_dropout: Probability = 0.3
    schedule: Schedule = Schedule(epochs=15, learning_rate=3e-4, weight_decay=0.1)


class Gating(Encoding):
    queries: PositiveInt = 2
    """Learnt queries that attend over a modality's layer groups."""


class Tokens(Settings):
    transformer: Transformer = Transformer()
    tokenizer_hidden: Size = "auto"
    """`auto` is twice a network's parcels, up to 768."""
    window_tr: int = Field(default=20, ge=2)
    stimulus_dropout: Probability = 0.5
    tokenizer_schedule: Schedule = Schedule(epochs=15, learning_rate=2e-3)
    schedule: Schedule = Schedule(epochs=15, learning_rate=5e-4, weight_decay=0.1)


PLUS = World(
    dynamics=Dynamics(
        whitening=0.5,
        latent_lags="auto",
        stimulus_history_s=40.0,
        relevance=True,
        adaptation=True,
        subject_responses=True,
        subject_dynamics=True,
        free_running=True,
        schedule=Schedule(epochs=30, learning_rate=2e-3, batch_size=32, patience=3),
    ),
    readout=Readout(
        trunk_hidden=0, step_gains=True, schedule=Schedule(epochs=0, learning_rate=1e-3)
    ),
)

_TRIBE = {
    "transformer": {"width": 3072, "blocks": 8, "heads": 8, "dropout": 0.0},
    "context_s": 149.0,
    "schedule": {"learning_rate": 1e-4, "weight_decay": 0.0},
}
PUBLISHED: dict[str, Any] = {
    "tribe": _TRIBE,
    "mirage": _TRIBE | {"queries": 24, "schedule": {"learning_rate": 1e-4, "weight_decay": 0.01}},
    "brainvista": {"transformer": {"width": 256, "blocks": 4, "heads": 8}, "tokenizer_hidden": 768},
}


def _overlay(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _overlay(base.get(key), value) for key, value in changes.items()}


class ModelSettings(Settings):
    """The config's `model_settings`. Whatever is not named keeps that model's own default."""

    preset: Literal["auto", "published"] = "auto"
    """`published` gives `tribe`, `mirage` and `brainvista` the sizes of their papers."""
    neuroworld: World = World()
    neuroworld_plus: World = Field(default=PLUS, alias="neuroworld-plus")
    linear: Linear = Linear()
    tribe: Encoding = Encoding()
    mirage: Gating = Gating()
    brainvista: Tokens = Tokens()

    @model_validator(mode="before")
    @classmethod
    def _start_from_defaults(cls, values: Any) -> Any:
        defaults = cls.model_construct().model_dump()
        if isinstance(values, dict) and values.get("preset") == "published":
            defaults = _overlay(defaults, PUBLISHED)
        return _overlay(defaults, values)

    def of(self, model: str) -> Settings:
        return getattr(self, model.replace("-", "_"), Fixed())


def settings_of(model: str, changes: dict[str, Any]) -> Settings:
    """A model's default settings, with `changes` laid over them."""
    defaults = ModelSettings().of(model)
    return type(defaults)(**_overlay(defaults.model_dump(), changes))


class Fit(Settings):
    """One training job."""

    model: str
    seed: int
    modalities: tuple[str, ...]
    settings: dict[str, Any]  # for the rule `ldl`, only the section `dynamics`
