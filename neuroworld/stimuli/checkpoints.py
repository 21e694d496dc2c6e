"""Find, check and download pretrained checkpoints. Nothing else in extraction uses the network."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub

from neuroworld.artefacts.store import digest, file_digest
from neuroworld.artefacts.weights import Weights, write_weights
from neuroworld.errors import InputError, reading
from neuroworld.stimuli.settings import FAMILIES, Pretrained

NEEDED = ["model*.safetensors", "*.json", "tokenizer.model"]
SUBFOLDERS = ["*/*"]  # such as `original/`, a second copy of the weights


def fetch_backbone(backbone: str, checkpoint: str, weights: Path) -> None:
    """Download one checkpoint, and record which it is."""
    write_weights(weights, fetch_checkpoint(backbone, Pretrained(checkpoint=checkpoint)))


def check_checkpoint(modality: str, settings: Pretrained) -> None:
    """Stop now if the model could not be loaded later. A model on disk needs no network."""
    if not _on_disk(modality, settings.checkpoint):
        with _explained(modality, settings.checkpoint):
            hub.get_hf_file_metadata(hub.hf_hub_url(settings.checkpoint, "config.json"))


def fetch_checkpoint(modality: str, settings: Pretrained) -> Weights:
    """Download into the Hugging Face cache, unless the model is on disk already."""
    name = settings.checkpoint
    folder = _on_disk(modality, name)
    if folder is None:
        check_checkpoint(modality, settings)
        with _explained(modality, name):
            snapshot = hub.snapshot_download(
                name, allow_patterns=NEEDED, ignore_patterns=SUBFOLDERS
            )
        folder = _verified(modality, Path(snapshot))
    if not Path(name).expanduser().is_dir():
        return Weights(folder, identity=folder.name)
    return Weights(folder, digest({f.name: file_digest(f) for f in checkpoint_files(folder)}))


def checkpoint_files(folder: Path) -> list[Path]:
    """The files of a folder that a model is loaded from."""
    return sorted(file for pattern in NEEDED for file in folder.glob(pattern))


def model_type(folder: Path) -> str:
    """The checkpoint's key in `FAMILIES`."""
    with reading(folder / "config.json", "model config"):
        return str(json.loads((folder / "config.json").read_bytes()).get("model_type"))


def _on_disk(modality: str, name: str) -> Path | None:
    if (folder := Path(name).expanduser()).is_dir():
        return _verified(modality, folder.absolute())
    with _explained(modality, name):
        config = hub.try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and not _missing(Path(config).parent):
        return _verified(modality, Path(config).parent)
    return None


def _missing(folder: Path) -> list[str]:
    """The files that a half-finished download or copy lacks."""
    index = folder / "model.safetensors.index.json"
    names = {"model.safetensors"}
    if index.exists():
        names = set(json.loads(index.read_bytes())["weight_map"].values())
    if (folder / "config.json").exists() and (family := FAMILIES.get(model_type(folder))):
        names.update(family.files)
    return [name for name in sorted({"config.json", *names}) if not (folder / name).exists()]


def _verified(modality: str, folder: Path) -> Path:
    setting = f"features.{modality}.checkpoint"
    if missing := _missing(folder):
        raise InputError(
            f"{setting}: {folder} has no {', '.join(missing)}. Name a complete checkpoint with "
            "safetensors weights, as `save_pretrained` writes it."
        )
    known = [name for name, family in FAMILIES.items() if family.modality == modality]
    if (found := model_type(folder)) not in known:
        raise InputError(
            f"{setting}: {folder} holds a '{found}' model. Name a {' or '.join(known)} model."
        )
    return folder


@contextmanager
def _explained(modality: str, name: str) -> Iterator[None]:
    try:
        yield
    except hub.errors.HFValidationError as error:
        raise InputError(
            f"features.{modality}.checkpoint: '{name}' is neither a folder nor a Hugging Face "
            "name. Correct it."
        ) from error
    except Exception as error:  # the HTTP client's own errors come through unwrapped
        if isinstance(error, OSError) and error.errno:
            raise
        without = (
            "remove `features.transcribe`"
            if modality == "transcribe"
            else f"leave '{modality}' out of the data set's `modalities`"
        )
        raise InputError(
            f"features.{modality}.checkpoint: '{name}' is not on this machine and cannot be "
            f"downloaded ({type(error).__name__}): it is gated or misspelt, or there is no "
            f"network. Ask for access at https://huggingface.co/{name} and run `hf auth login`, "
            f"or name a local folder that holds it, or {without}."
        ) from error
