"""Every forecaster's name, settings and traits. The Snakefile reads this: no torch here."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from neuroworld.linear.settings import CoreSettings
from neuroworld.settings import Settings
from neuroworld.training.settings import Probability, Schedule, Size, Transformer
from neuroworld.world.settings import Dynamics, Latent, Readout


class Fixed(Settings):
    """A model with nothing to set."""


class Linear(Settings):
    window_tr: PositiveInt = 5
    """Bins in each regression, of which the newest is `lag_tr` (at least 1) before the target."""


class Encoding(Settings):
    transformer: Transformer = Transformer()
    context_s: PositiveFloat = 16.0
    """How far back attention reaches."""
    modality_dropout: Probability = 0.3
    subject_decay: NonNegativeFloat = 100.0
    """The weight decay of subjects' corrections to the head, as a multiple of the schedule's."""
    schedule: Schedule = Schedule(epochs=3, learning_rate=1e-3, weight_decay=0.1)


class Gating(Encoding):
    queries: PositiveInt = 2
    """Learnt queries that attend over a modality's layer groups."""


class Tokens(Settings):
    transformer: Transformer = Transformer(width=128)
    tokenizer_hidden: Size = "auto"
    """`auto` is twice a network's parcels, up to 768."""
    window_tr: int = Field(default=20, ge=2)
    tokenizer_dropout: Probability = 0.0
    token_share: PositiveFloat = 1.0
    """Token dimensions for each parcel."""
    token_lags: NonNegativeInt = 1
    """Steps that a linear skip path reads. The published model has none."""
    offset_sd: NonNegativeFloat = 3.0
    """Of the initial offset to brain tokens, which keeps layer norm from blowing up faint ones."""
    network_decay: NonNegativeFloat = 10.0
    """The transformer's weight decay, as a multiple of the schedule's."""
    stimulus_dropout: Probability = 0.5
    tokenizer_schedule: Schedule = Schedule(epochs=8, learning_rate=6e-3)
    schedule: Schedule = Schedule(epochs=6, learning_rate=3e-4, weight_decay=0.1)


class PlusDynamics(CoreSettings, Latent):
    """Stage 1 of `neuroworld-plus`."""

    network_from_s: NonNegativeFloat | None = 5400.0
    """The least training film on which a network learns what the core leaves; `null` is never."""
    free_running: bool = True
    """Freeze the encoder and the closed-form paths, and train the rest on its own rollouts."""


class PlusReadout(Readout):
    """Stage 2 of `neuroworld-plus`."""

    step_gains: bool = True
    """Weigh the evoked, intrinsic and slow parts of a rollout by step ahead, on `val`."""


class Plus(Settings):
    dynamics: PlusDynamics = PlusDynamics(
        whitening=0.5,
        stride_tr=20,
        sigreg_weight=0.1,
        sigreg_directions=128,
        schedule=Schedule(epochs=30, learning_rate=2e-3, batch_size=32, patience=3),
    )
    readout: PlusReadout = PlusReadout(
        trunk_hidden=0, stride_tr=20, schedule=Schedule(epochs=0, learning_rate=1e-3)
    )


class World(Settings):
    dynamics: Dynamics = Dynamics()
    readout: Readout = Readout()

    @model_validator(mode="before")
    @classmethod
    def _refuse_closed_form_parts(cls, values: Any) -> Any:
        for stage, field in Plus.model_fields.items():
            given = values.get(stage) if isinstance(values, dict) else None
            only_plus = dict(field.default).keys() - dict(cls.model_fields[stage].default)
            if isinstance(given, dict) and (moved := sorted(only_plus & given.keys())):
                raise ValueError(
                    f"only neuroworld-plus has {stage}.{', '.join(moved)}. Move your settings to "
                    "`neuroworld-plus`; docs/models.md lists those that make it 0.1.0's neuroworld"
                )
        return values

    @model_validator(mode="after")
    def _require_a_readout(self) -> Self:
        if not self.readout.schedule.epochs:
            raise ValueError(
                "the decoder is learnt, so readout.schedule.epochs must be 1 or more. "
                "For a closed-form readout, use neuroworld-plus"
            )
        return self


_MIRAGE = Gating(
    transformer=Transformer(dropout=0.5),
    modality_dropout=0,
    subject_decay=1.0,
    schedule=Schedule(epochs=3, learning_rate=3e-4, weight_decay=0.1),
)


@dataclass(frozen=True)
class Entry:
    module: str  # which holds the class `Model`
    settings: Settings  # its defaults
    two_stage: bool = False  # a world model, trained by the rules `ldl` and `lrd`
    closed_form: bool = False  # no epochs and no GPU; every random seed gives the same fit
    sees_stimulus: bool = True
    settable: bool = True  # in the config's `model_settings`


def _control(sees_stimulus: bool, **stimulus: Any) -> Entry:
    """The dynamics of `neuroworld-plus`, with no network and at most a plain stimulus ridge."""
    plain = dict.fromkeys(["relevance", "adaptation", "subject_responses"], False)
    dynamics = Plus().dynamics.model_copy(update=plain | stimulus | {"network_from_s": None})
    return Entry(
        "models.neuroworld_plus", Plus(dynamics=dynamics), False, True, sees_stimulus, False
    )


MODELS = {
    "neuroworld": Entry("models.neuroworld", World(), two_stage=True),
    "neuroworld-plus": Entry("models.neuroworld_plus", Plus(), two_stage=True),
    "linear": Entry("models.linear", Linear(), closed_form=True),
    "tribe": Entry("models.tribe", Encoding()),
    "mirage": Entry("models.mirage", _MIRAGE),
    "brainvista": Entry("models.brainvista", Tokens()),
    "persistence": Entry(
        "models.persistence", Fixed(), closed_form=True, sees_stimulus=False, settable=False
    ),
    "ar": _control(False, stimulus_axes=0, stimulus_history_s=0.0),
    "arx": _control(True, stimulus_history_s=12.0),
}

_SCHEDULE = {"epochs": 15, "learning_rate": 1e-4}
_TRIBE = {
    "transformer": {"width": 3072, "blocks": 8, "heads": 8, "dropout": 0.0},
    "context_s": 149.0,
    "modality_dropout": 0.3,
    "subject_decay": 1.0,
    "schedule": _SCHEDULE | {"weight_decay": 0.0},
}
PUBLISHED: dict[str, Any] = {
    "tribe": _TRIBE,
    "mirage": _TRIBE | {"queries": 24, "schedule": _SCHEDULE | {"weight_decay": 0.01}},
    "brainvista": {
        "transformer": {"width": 256, "blocks": 4, "heads": 8},
        "tokenizer_hidden": 768,
        "tokenizer_dropout": 0.1,
        "token_share": 0.8,
        "token_lags": 0,
        "offset_sd": 0.0,
        "network_decay": 1.0,
        "tokenizer_schedule": {"epochs": 15, "learning_rate": 2e-3},
        "schedule": {"epochs": 15, "learning_rate": 5e-4},
    },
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
    if entry.settable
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
        return getattr(self, model.replace("-", "_"), MODELS[model].settings)


class Fit(Settings):
    """One training job."""

    model: str
    seed: int
    modalities: tuple[str, ...]
    settings: dict[str, Any]  # for the rule `ldl`, only the section `dynamics`
