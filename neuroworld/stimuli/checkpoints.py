"""Find, identify and download pretrained checkpoints. No other extraction uses the network."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from neuroworld.artefacts.store import digest, file_digest
from neuroworld.artefacts.weights import Weights, write_weights
from neuroworld.errors import InputError, reading
from neuroworld.settings import suggest
from neuroworld.stimuli.settings import (
    BACKBONES,
    FAMILIES,
    FAST_VIDEO,
    LANGUAGE,
    PLAIN,
    TOKENIZER,
    Backbone,
    Family,
    Pretrained,
)

NEEDED = ["model*.safetensors", "*.json", "tokenizer.model"]  # these identify a local checkpoint
FETCHED = [*NEEDED, "merges.txt"]
SUBFOLDERS = ["*/*"]  # such as `original/`, a second copy of the weights


def fetch_backbone(backbone: str, checkpoint: str, weights: Path) -> None:
    """Download one checkpoint, and record which it is."""
    write_weights(weights, fetch_checkpoint(backbone, Pretrained(checkpoint=checkpoint)))


def check_checkpoint(modality: str, settings: Pretrained) -> Path:
    """Stop now if the model could not be used later. Returns the folder of its config.json.

    A model on disk needs no network.
    """
    folder = config_folder(modality, settings.checkpoint, or_weights=True)
    if isinstance(settings, Backbone):
        usable_family(modality, folder, settings)
    elif modality == "transcribe" and (kind := _config(folder).get("model_type")) != "whisper":
        raise InputError(f"{_setting(modality)}: {folder} holds a '{kind}' model. Name a Whisper.")
    return folder


def fetch_checkpoint(modality: str, settings: Pretrained) -> Weights:
    """Download into the Hugging Face cache, unless the model is on disk already."""
    name, folder = settings.checkpoint, check_checkpoint(modality, settings)
    if name in PLAIN:
        return Weights(folder, identity=name)
    if Path(name).expanduser().is_dir():
        return Weights(folder, digest({f.name: file_digest(f) for f in checkpoint_files(folder)}))
    if _missing(modality, folder):
        with _explained(modality, name):
            got = hub.snapshot_download(name, allow_patterns=FETCHED, ignore_patterns=SUBFOLDERS)
        folder = Path(got)
    return Weights(_whole(modality, folder), identity=folder.name)


def checkpoint_files(folder: Path) -> list[Path]:
    """The files of a folder that a model is loaded from."""
    return sorted(file for pattern in NEEDED for file in folder.glob(pattern))


def with_inputs(features: Any) -> Any:
    """The config's `features`, with the `input` of each further backbone from its checkpoint.

    Jobs cannot be planned without it, so a config.json that is not on disk yet is downloaded.
    """

    def completed(modality: str, given: Any) -> Any:
        if isinstance(given, dict) and "input" in given:
            return given
        if not isinstance(name := isinstance(given, dict) and given.get("checkpoint"), str):
            raise InputError(
                f"{_setting(modality)} is missing. Write `{modality}: {{checkpoint: NAME}}`."
            )
        return given | {"input": family_of(modality, config_folder(modality, name)).input}

    if not (isinstance(features, dict) and isinstance(extra := features.get("extra"), dict)):
        return features
    return features | {"extra": {name: completed(name, given) for name, given in extra.items()}}


def config_folder(modality: str, name: str, or_weights: bool = False) -> Path:
    """Where a checkpoint's config.json is. The hub is asked if that is absent, `or_weights` are."""
    if name in PLAIN:
        return Path(name)
    if (folder := Path(name).expanduser()).is_dir():
        return _whole(modality, folder.absolute())
    if name.startswith("plain") and "/" not in name:
        raise InputError(f"{_setting(modality)}: there is no '{name}': {suggest(name, PLAIN)}")
    with _explained(modality, name):
        config = hub.try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and not (or_weights and _missing(modality, Path(config).parent)):
        return Path(config).parent
    with _explained(modality, name):
        # A refused download is reported as a gap in the cache; this call tells the cause.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"))
        return Path(hub.hf_hub_download(name, "config.json")).parent


def family_of(modality: str, folder: Path) -> Family:
    """By the checkpoint's own config."""
    if plain := PLAIN.get(str(folder)):
        return plain
    config = _config(folder)
    if family := FAMILIES.get(kind := str(config.get("model_type"))):
        return family
    masked = any(name.endswith("MaskedLM") for name in config.get("architectures") or ())
    like_bert = "type_vocab_size" in config and not config.get("is_decoder")
    if "vocab_size" not in (config.get("text_config") or config) or "conv_dim" in config:
        fault = "whose family is not supported"
    elif masked or like_bert or config.get("is_encoder_decoder"):
        fault = "which reads both ways, so that later words would change earlier features"
    else:
        return LANGUAGE
    raise InputError(
        f"{_setting(modality)}: {folder} holds a '{kind}' model, {fault}. Name a causal language "
        f"model, or one of these: {', '.join(FAMILIES)}."
    )


def usable_family(modality: str, folder: Path, settings: Backbone) -> Family:
    """The checkpoint's family, which must read the section's input and heed its settings."""
    family = family_of(modality, folder)
    if family.input != settings.input:
        raise InputError(
            f"{_setting(modality)}: {settings.checkpoint} reads {family.input}, not "
            f"{settings.input}. Name it under `{family.input}`, or under `extra` with no `input`."
        )
    for key in family.unused:
        default = type(settings).model_fields[key].default
        if getattr(settings, key) not in (default, FAST_VIDEO.get(key)):
            raise InputError(
                f"{_setting(modality)}: {settings.checkpoint} has no use for `{key}`. Remove it."
            )
    return family


def _setting(modality: str) -> str:
    own = modality in (*BACKBONES, "transcribe")
    return f"features.{'' if own else 'extra.'}{modality}.checkpoint"


def _config(folder: Path) -> dict[str, Any]:
    with reading(folder / "config.json", "model config"):
        return dict(json.loads((folder / "config.json").read_bytes()))


def _missing(modality: str, folder: Path) -> list[str]:
    """The files that a half-finished download or copy lacks."""
    index = folder / "model.safetensors.index.json"
    names = {"model.safetensors"}
    if index.exists():
        names = set(json.loads(index.read_bytes())["weight_map"].values())
    if (folder / "config.json").exists():
        names.update(TOKENIZER if modality == "transcribe" else family_of(modality, folder).files)
    choices = (name.split("|") for name in sorted({"config.json", *names}))
    return [files[0] for files in choices if not any((folder / f).exists() for f in files)]


def _whole(modality: str, folder: Path) -> Path:
    if missing := _missing(modality, folder):
        raise InputError(
            f"{_setting(modality)}: {folder} has no {', '.join(missing)}. Name a complete "
            "checkpoint with safetensors weights, as `save_pretrained` writes it."
        )
    return folder


@contextmanager
def _explained(modality: str, name: str) -> Iterator[None]:
    try:
        yield
    except hub.errors.HFValidationError as error:
        raise InputError(
            f"{_setting(modality)}: '{name}' is neither a folder nor a Hugging Face name. "
            "Correct it."
        ) from error
    except Exception as error:  # the HTTP client's own errors come through unwrapped
        if isinstance(error, OSError) and error.errno:
            raise
        without = (
            f"leave '{modality}' out of the data set's `modalities`"
            if modality in BACKBONES
            else f"remove `{_setting(modality).removesuffix('.checkpoint')}`"
        )
        raise InputError(
            f"{_setting(modality)}: '{name}' is not on this machine and cannot be "
            f"downloaded ({type(error).__name__}): it is gated or misspelt, or there is no "
            f"network. Ask for access at https://huggingface.co/{name} and run `hf auth login`, "
            f"or name a local folder that holds it, or {without}."
        ) from error
