"""The catalogue of backbones, what each modality is made from, and the settings of extraction."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Settings


class Family(NamedTuple):
    input: str  # the section of `features` whose settings it takes
    module: str  # has `Encoder(folder, settings, compute)`, which maps a stimulus to its features
    row: str = ""  # what a row is made from, for the report; the braces name its settings
    files: tuple[str, ...] = ()  # needed besides its config and weights; `a|b` means either
    unused: tuple[str, ...] = ()  # settings of its section that do not apply to it


TOKENIZER = ("tokenizer.json|tokenizer.model|merges.txt", "tokenizer_config.json")
PROCESSOR = ("preprocessor_config.json",)
CLIP_ROW = "{frames} frames of {size_px} px from the past {window_s:g} s, at {hz:g} Hz"
FRAME_ROW = "the last frame of each row, at {hz:g} Hz"
SOUND_ROW = "the past {window_s:g} s of sound"
IMAGE = Family("video", "stimuli.images", FRAME_ROW, PROCESSOR, ("frames", "window_s", "size_px"))
WAVEFORM = Family("audio", "stimuli.waveforms", SOUND_ROW, PROCESSOR, ("normalise_s", "mode"))
LANGUAGE = Family("text", "stimuli.text", "each word and those before it", TOKENIZER)
FAMILIES = {  # by the `model_type` in a checkpoint's config; any other with a vocabulary is text
    "vjepa2": Family("video", "stimuli.video", CLIP_ROW),
    **dict.fromkeys(("dinov2", "dinov2_with_registers", "vit"), IMAGE),
    **dict.fromkeys(("clip", "clip_vision_model", "siglip", "siglip_vision_model"), IMAGE),
    "wav2vec2-bert": Family("audio", "stimuli.audio", SOUND_ROW),
    **dict.fromkeys(("whisper", "wav2vec2", "hubert", "wavlm"), WAVEFORM),
}
PLAIN = {  # features that need no weights, by the name that stands for a checkpoint
    f"plain-{kind}": Family(kind, "stimuli.plain", row, unused=("layers", *unused))
    for kind, row, unused in (
        ("video", "brightness and motion in a 4 × 4 grid, at {hz:g} Hz", IMAGE.unused),
        ("audio", "the sound's envelope and mel bands", ("window_s", *WAVEFORM.unused)),
        ("text", "the word rate", ("context_words", "start_token")),
    )
}
BACKBONES = {  # the inputs of a backbone, and the fields of a stimulus that each is read from
    "video": ("video", "clip_s"),
    "audio": ("audio", "video", "clip_s", "audio_track"),
    "text": ("transcript", "video", "audio", "clip_s"),
}
FAST_VIDEO = {"frames": 16, "hz": 1.0}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "fast": {"video": FAST_VIDEO},
    "laptop": {
        "video": {"checkpoint": "facebook/dinov2-small"},
        "audio": {"checkpoint": "openai/whisper-tiny"},
        "text": {"checkpoint": "HuggingFaceTB/SmolLM2-135M"},
        "transcribe": {"checkpoint": "openai/whisper-base"},
    },
}
MODALITY_NAME = re.compile(r"(?!(all|none)$)[a-z0-9][a-z0-9_-]{0,59}")


def backbone_modules(kind: str) -> list[str]:
    """The modules that may read an input. Which one does is known from the checkpoint."""
    families = (*FAMILIES.values(), LANGUAGE, *PLAIN.values())
    return sorted({family.module for family in families if family.input == kind})


def stimulus_sources(
    stimulus: Stimulus, transcribe: bool, extra: Mapping[str, str] = {}
) -> dict[str, tuple[Path, ...]]:
    """The files of each modality. Ready-made features and events take the place of media.

    `extra` has the input of each further backbone.
    """
    text = (stimulus.transcript,) if stimulus.transcript else stimulus.audio if transcribe else ()
    media = {"video": stimulus.video, "audio": stimulus.audio, "text": text}
    media |= {name: media[kind] for name, kind in extra.items()}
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
    input: str
    layers: Annotated[tuple[float, ...], AfterValidator(_ascending)] = (0.5, 0.75, 1.0)
    """Cut points in depth; the hidden states between two neighbours are averaged."""


class Video(Backbone):
    input: Literal["video"] = "video"
    checkpoint: str = Field(default="facebook/vjepa2-vitg-fpc64-256", min_length=1)
    """V-JEPA 2, DINOv2, CLIP, SigLIP or ViT, as a Hugging Face name or folder; or `plain-video`."""
    frames: int = Field(default=64, ge=2, multiple_of=2)
    """For V-JEPA 2, as are the next two: frames in a clip, spread evenly over its window."""
    window_s: PositiveFloat = 4.0
    """Each clip looks this far back from the end of its row."""
    size_px: int = Field(default=256, ge=16, multiple_of=16)
    """Side of the central square that the model sees."""
    hz: PositiveFloat = 2.0
    """Feature rows per second."""
    reader: Literal["pyav", "decord"] = "pyav"


class Audio(Backbone):
    input: Literal["audio"] = "audio"
    checkpoint: str = Field(default="facebook/w2v-bert-2.0", min_length=1)
    """Wav2Vec-BERT 2.0, Whisper, wav2vec 2.0, HuBERT or WavLM; or `plain-audio`."""
    window_s: float = Field(default=10.0, ge=0.5, multiple_of=0.5)
    """The model hears this far back from the end of each row."""
    normalise_s: float = Field(default=60.0, ge=0.5, multiple_of=0.5)
    """For Wav2Vec-BERT, as is `mode`: each window is standardised by this much of the past."""
    mode: Literal["past_only", "tribe"] = "past_only"
    """`tribe` encodes 60 s chunks both ways, so it hears the future and is labelled non-causal."""
    resampler: Literal["pyav", "torchaudio"] = "pyav"

    @model_validator(mode="after")
    def _check_history(self) -> Self:
        if self.normalise_s < self.window_s:
            raise ValueError("`normalise_s` is shorter than `window_s`; raise it")
        return self


class Text(Backbone):
    input: Literal["text"] = "text"
    checkpoint: str = Field(default="meta-llama/Llama-3.2-3B", min_length=1)
    """Any causal language model; or `plain-text`."""
    context_words: PositiveInt = 1024
    """Each word is read after this many earlier ones or up to twice as many, if they fit."""
    start_token: bool = True
    """Begin with the start token. TRIBE has none, which makes its first word an outlier."""


class Transcription(Pretrained):
    checkpoint: str = Field(default="openai/whisper-small", min_length=1)
    """A Whisper model: a Hugging Face name or a local folder."""
    language: str | None = None
    """Such as `en`; by default Whisper guesses it."""


def _modality_name(name: str) -> str:
    if name in (*BACKBONES, "transcribe", "events") or not MODALITY_NAME.fullmatch(name):
        raise ValueError(
            "this cannot name a further backbone; use the letters a-z, digits, _ and -, and none "
            "of video, audio, text, transcribe, events, all and none"
        )
    return name


AnyBackbone = Annotated[Video | Audio | Text, Field(discriminator="input")]


class Extraction(Settings):
    """The config's `features` section."""

    preset: Literal["paper", "fast", "laptop"] = "paper"
    """`fast` takes 16 frames a clip and one clip a second; `laptop`, small ungated backbones."""
    video: Video = Video()
    audio: Audio = Audio()
    text: Text = Text()
    extra: dict[Annotated[str, AfterValidator(_modality_name)], AnyBackbone] = {}
    """Further backbones by name, each a modality with the keys of `video`, `audio` or `text`."""
    transcribe: Transcription | None = None
    """`true`, or its settings: Whisper makes a transcript for each stimulus that has none."""
    cache: Path | None = None
    """A folder that several studies may share; by default `<results>/feature_cache`."""

    @property
    def backbones(self) -> dict[str, Video | Audio | Text]:
        """By modality."""
        return {"video": self.video, "audio": self.audio, "text": self.text, **self.extra}

    @property
    def pretrained(self) -> dict[str, Pretrained]:
        """Every section that names a checkpoint."""
        return {**self.backbones, **({"transcribe": self.transcribe} if self.transcribe else {})}

    @property
    def extra_inputs(self) -> dict[str, str]:
        return {name: backbone.input for name, backbone in self.extra.items()}

    @property
    def listener(self) -> Transcription:
        """The Whisper for a new movie that comes with no transcript."""
        return self.transcribe or Transcription(
            **PRESETS.get(self.preset, {}).get("transcribe", {})
        )

    def one_pass(self, name: str, among: Iterable[str]) -> list[str]:
        """Those modalities that differ from this one only in their layers; it is one of them."""
        passes = {key: b.model_dump(exclude={"layers"}) for key, b in self.backbones.items()}
        return [other for other in among if passes.get(other) == passes[name]]

    def portable(self) -> dict[str, Any]:
        """For a model folder, which is used from elsewhere: local checkpoints by absolute path."""
        values = self.model_dump(exclude={"cache"})
        for name, section in self.pretrained.items():
            folder = Path(section.checkpoint).expanduser()
            if section.checkpoint not in PLAIN and folder.is_dir():
                (values | values["extra"])[name]["checkpoint"] = str(folder.absolute())
        return values

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthands(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        if isinstance(wanted := values.get("transcribe"), bool):
            values["transcribe"] = {} if wanted else None
        for name, defaults in PRESETS.get(str(values.get("preset")), {}).items():
            if isinstance(given := values.get(name, {} if name in BACKBONES else None), dict):
                values[name] = defaults | given
        if isinstance(extra := values.get("extra"), dict):
            values["extra"] = {name: _inheriting(given, values) for name, given in extra.items()}
        return values


def _inheriting(extra: Any, features: dict[str, Any]) -> Any:
    """A further backbone starts from its input's section, unless it names another checkpoint."""
    kind = str(extra.get("input")) if isinstance(extra, dict) else ""
    if kind not in BACKBONES or not isinstance(section := features.get(kind, {}), dict):
        return extra
    checkpoint = section.get("checkpoint", Extraction.model_fields[kind].default.checkpoint)
    return section | extra if extra.get("checkpoint", checkpoint) == checkpoint else extra
