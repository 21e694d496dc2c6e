"""The catalogue of backbones, what each modality is made from, and the settings of extraction."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Settings


class Family(NamedTuple):
    modality: str  # the section of `features` that may name such a checkpoint
    module: str  # has `Encoder(folder, settings, compute)`, which maps a stimulus to its features
    files: tuple[str, ...] = ()  # what a checkpoint needs besides its config and weights


TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
FAMILIES = {  # by the `model_type` in a checkpoint's config
    "vjepa2": Family("video", "stimuli.video"),
    "wav2vec2-bert": Family("audio", "stimuli.audio"),
    "llama": Family("text", "stimuli.text", TOKENIZER),
    "whisper": Family("transcribe", "stimuli.whisper", TOKENIZER),
}
BACKBONES = {  # the modalities that a backbone makes, and the fields of a stimulus that each reads
    "video": ("video", "clip_s"),
    "audio": ("audio", "video", "clip_s", "audio_track"),
    "text": ("transcript", "video", "audio", "clip_s"),
}
FAST_VIDEO = {"frames": 16, "hz": 1.0}


def backbone_modules(modality: str) -> list[str]:
    """The modules that may extract it. Which one does is known once the checkpoint is fetched."""
    return [family.module for family in FAMILIES.values() if family.modality == modality]


def stimulus_sources(stimulus: Stimulus, transcribe: bool) -> dict[str, tuple[Path, ...]]:
    """The files of each modality. Ready-made features and events take the place of media."""
    text = (stimulus.transcript,) if stimulus.transcript else stimulus.audio if transcribe else ()
    media = {"video": stimulus.video, "audio": stimulus.audio, "text": text}
    streams = {name: (path,) for name, path in (stimulus.events | stimulus.features).items()}
    return {name: files for name, files in media.items() if files} | streams


def source_kind(stimulus: Stimulus, modality: str) -> str:
    """`ready-made features`, `events`, or `media` for what goes through a backbone."""
    if modality in stimulus.features:
        return "ready-made features"
    return "events" if modality in stimulus.events else "media"


def _ascending(cuts: tuple[float, ...]) -> tuple[float, ...]:
    if len(cuts) < 2 or cuts[0] < 0 or cuts[-1] > 1 or any(a >= b for a, b in pairwise(cuts)):
        raise ValueError("give two or more rising depths from 0 to 1, such as [0.5, 0.75, 1]")
    return cuts


class Pretrained(Settings):
    checkpoint: str = Field(min_length=1)
    """A Hugging Face name, or a local folder with safetensors weights."""


class Backbone(Pretrained):
    layers: Annotated[tuple[float, ...], AfterValidator(_ascending)] = (0.5, 0.75, 1.0)
    """Cut points in depth; the hidden states between two neighbours are averaged."""


class Video(Backbone):
    checkpoint: str = Field(default="facebook/vjepa2-vitg-fpc64-256", min_length=1)
    """A V-JEPA 2 model: a Hugging Face name or a local folder."""
    frames: int = Field(default=64, ge=2, multiple_of=2)
    """Frames in a clip, spread evenly over its window."""
    window_s: PositiveFloat = 4.0
    """Each clip looks this far back from the end of its row."""
    size_px: int = Field(default=256, ge=16, multiple_of=16)
    """Side of the central square that the model sees."""
    hz: PositiveFloat = 2.0
    """Clips, and so feature rows, per second."""
    reader: Literal["pyav", "decord"] = "pyav"


class Audio(Backbone):
    checkpoint: str = Field(default="facebook/w2v-bert-2.0", min_length=1)
    """A Wav2Vec-BERT 2.0 model: a Hugging Face name or a local folder."""
    window_s: float = Field(default=10.0, ge=0.5, multiple_of=0.5)
    """The model hears this far back from the end of each row."""
    normalise_s: float = Field(default=60.0, ge=0.5, multiple_of=0.5)
    """Each window is standardised by the statistics of this much of the past."""
    mode: Literal["past_only", "tribe"] = "past_only"
    """`tribe` encodes 60 s chunks both ways, so it hears the future and is labelled non-causal."""
    resampler: Literal["pyav", "torchaudio"] = "pyav"

    @model_validator(mode="after")
    def _check_history(self) -> Self:
        if self.normalise_s < self.window_s:
            raise ValueError("`normalise_s` is shorter than `window_s`; raise it")
        return self


class Text(Backbone):
    checkpoint: str = Field(default="meta-llama/Llama-3.2-3B", min_length=1)
    """A Llama model: a Hugging Face name or a local folder."""
    context_words: PositiveInt = 1024
    """Each word is read after at least this many earlier ones, and fewer than twice as many."""
    start_token: bool = True
    """Begin with the start token. TRIBE has none, which makes its first word an outlier."""


class Transcription(Pretrained):
    checkpoint: str = Field(default="openai/whisper-small", min_length=1)
    """A Whisper model: a Hugging Face name or a local folder."""
    language: str | None = None
    """Such as `en`; by default Whisper guesses it."""


class Extraction(Settings):
    """The config's `features` section."""

    preset: Literal["paper", "fast"] = "paper"
    """`fast` makes the video defaults 16 frames a clip and one clip a second."""
    video: Video = Video()
    audio: Audio = Audio()
    text: Text = Text()
    transcribe: Transcription | None = None
    """`true`, or its settings: Whisper makes a transcript for each stimulus that has none."""
    cache: Path | None = None
    """A folder that several studies may share; by default `<results>/feature_cache`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthands(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if values.get("preset") == "fast" and isinstance(video := values.get("video", {}), dict):
            values = values | {"video": FAST_VIDEO | video}
        if isinstance(wanted := values.get("transcribe"), bool):
            values = values | {"transcribe": {} if wanted else None}
        return values
