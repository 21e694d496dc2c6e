"""Every forecaster's name, settings and traits. The Snakefile reads this: no torch here."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from neuroworld.settings import Settings
from neuroworld.training.settings import Probability, Schedule, Size, Transformer
from neuroworld.world.settings import Dynamics, Readout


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


class PlusDynamics(Dynamics):
    """Stage 1 of `neuroworld-plus`."""

    stimulus_history_s: NonNegativeFloat = 40.0
    """Smooth filters over this much past stimulus, before the origin too; 0 is one lagged bin."""
    relevance: bool = True
    """Give each stimulus feature and each filter its own penalty, learnt on `train`."""
    adaptation: bool = True
    """Add each leading feature's saturation, size and amount of change as inputs."""
    subject_responses: bool = True
    """A shrunk correction per subject to where the stimulus acts."""
    subject_dynamics: bool = True
    """A shrunk correction per subject to the linear path."""
    free_running: bool = True
    """Freeze the encoder and the closed-form paths, and train the rest on its own rollouts."""


class PlusReadout(Readout):
    """Stage 2 of `neuroworld-plus`."""

    step_gains: bool = True
    """Weigh the evoked, intrinsic and slow parts of a rollout by step ahead, on `val`."""


class Plus(Settings):
    dynamics: PlusDynamics = PlusDynamics(
        whitening=0.5,
        latent_lags="auto",
        schedule=Schedule(epochs=30, learning_rate=2e-3, batch_size=32, patience=3),
    )
    readout: PlusReadout = PlusReadout(
        trunk_hidden=0, schedule=Schedule(epochs=0, learning_rate=1e-3)
    )


_OFF = ("relevance", "adaptation", "subject_responses", "subject_dynamics", "free_running")
_PLAIN = Plus(
    dynamics=PlusDynamics.model_validate({"stimulus_history_s": 0} | dict.fromkeys(_OFF, False)),
    readout=PlusReadout(step_gains=False),
)


@dataclass(frozen=True)
class Entry:
    module: str  # which holds the class `Model`
    settings: Settings  # its defaults
    two_stage: bool = False  # a world model, trained by the rules `ldl` and `lrd`
    closed_form: bool = False  # no epochs and no GPU; every random seed gives the same fit
    sees_stimulus: bool = True


MODELS = {
    "neuroworld": Entry("models.neuroworld_plus", _PLAIN, two_stage=True),
    "neuroworld-plus": Entry("models.neuroworld_plus", Plus(), two_stage=True),
    "linear": Entry("models.linear", Linear(), closed_form=True),
    "tribe": Entry("models.tribe", Encoding()),
    "mirage": Entry("models.mirage", Gating()),
    "brainvista": Entry("models.brainvista", Tokens()),
    "persistence": Entry("models.persistence", Fixed(), closed_form=True, sees_stimulus=False),
    "ar": Entry("models.ar", Fixed(), closed_form=True, sees_stimulus=False),
    "arx": Entry("models.arx", Fixed(), closed_form=True),
}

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


def settings_of(model: str, changes: dict[str, Any]) -> Settings:
    """A model's default settings, with `changes` laid over them."""
    defaults = MODELS[model].settings
    return type(defaults)(**_overlay(defaults.model_dump(), changes))


_SECTIONS: dict[str, Any] = {
    name.replace("-", "_"): (type(entry.settings), Field(entry.settings, alias=name))
    for name, entry in MODELS.items()
    if entry.settings != Fixed()
}


class ModelSettings(create_model("Sections", __base__=Settings, **_SECTIONS)):  # type: ignore[misc]
    """The config's `model_settings`. Whatever is not named keeps that model's own default."""

    preset: Literal["auto", "published"] = "auto"
    """`published` gives `tribe`, `mirage` and `brainvista` the sizes of their papers."""

    @model_validator(mode="before")
    @classmethod
    def _start_from_defaults(cls, values: Any) -> Any:
        defaults = cls.model_construct().model_dump()
        if isinstance(values, dict) and values.get("preset") == "published":
            defaults = _overlay(defaults, PUBLISHED)
        return _overlay(defaults, values)

    def of(self, model: str) -> Settings:
        return getattr(self, model.replace("-", "_"), Fixed())


class Fit(Settings):
    """One training job."""

    model: str
    seed: int
    modalities: tuple[str, ...]
    settings: dict[str, Any]  # for the rule `ldl`, only the section `dynamics`
