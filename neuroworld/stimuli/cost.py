"""How long extraction takes on this machine, told before any weights are downloaded."""

import time
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from transformers import AutoConfig

from neuroworld.artefacts.features import HZ
from neuroworld.hardware import backbone_device, choose_dtype
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import BATCH_TOKENS
from neuroworld.stimuli.checkpoints import config_folder
from neuroworld.stimuli.settings import PLAIN, Audio, Extraction, Text, Video

TEXT_TOKENS_HZ = 8  # three words a second, and each is read twice
SOUND_TOKENS_HZ = 50


def extraction_s(
    features: Extraction, film_s: Mapping[str, float], compute: Compute
) -> tuple[dict[str, float], str]:
    """Seconds for each backbone's pass over that much film, and the device.

    The work of one layer of the backbone's width is timed, and scaled by the count of operations.
    """
    device, seconds = backbone_device(compute), {}
    for name in film_s:
        settings = features.backbones[name]
        if settings.checkpoint in PLAIN or features.one_pass(name, film_s)[0] != name:
            continue
        config = AutoConfig.from_pretrained(config_folder(name, settings.checkpoint))
        if settings.input == "text":
            config = config.get_text_config()
        config = getattr(config, "vision_config", config)
        width, (tokens, calls_hz) = config.hidden_size, _calls(settings, config)
        # A conformer's layer has twice the weights; wav2vec's convolutions add half to the work.
        more = 2 if config.model_type == "wav2vec2-bert" else 1 + hasattr(config, "conv_dim") / 2
        flop = film_s[name] * calls_hz * config.num_hidden_layers * more * _flop(width, tokens)
        exact = hasattr(config, "conv_dim") and compute.precision == "auto"  # see waveforms.py
        dtype = torch.float32 if exact else choose_dtype(compute, device)
        seconds[name] = flop / _flop_per_s(width, tokens, device, dtype)
    return seconds, torch.cuda.get_device_name() if device.type == "cuda" else device.type.upper()


def _calls(settings: Video | Audio | Text, config: Any) -> tuple[int, float]:
    """The tokens in one call of the backbone, and the calls in a second of film."""
    if isinstance(settings, Text):
        return 1024, TEXT_TOKENS_HZ / 1024
    if isinstance(settings, Audio):
        if settings.mode == "tribe":
            return 60 * SOUND_TOKENS_HZ, 1 / 60
        if config.model_type == "whisper":  # which pads every window
            return config.max_source_positions, HZ
        return round(settings.window_s * SOUND_TOKENS_HZ), HZ
    if config.model_type == "vjepa2":
        return settings.frames // 2 * (settings.size_px // config.patch_size) ** 2, settings.hz
    side_px = 224 if "dinov2" in config.model_type else config.image_size  # as its processor crops
    return (side_px // config.patch_size) ** 2, settings.hz


def _flop(width: int, tokens: int) -> float:
    """Of one layer: two for each weight and token, and attention."""
    return tokens * (24 * width**2 + 4 * width * tokens)


@torch.inference_mode()
def _flop_per_s(width: int, tokens: int, device: torch.device, dtype: torch.dtype) -> float:
    heads, most = -(-min(width, 2048) // 64), BATCH_TOKENS[device.type]
    width, tokens, times_s = 64 * heads, min(tokens, most), []
    states = torch.randn(most // tokens, tokens, width).to(device, dtype)
    weights = torch.randn(12 * width, width).to(device, dtype) / width**0.5
    for _ in range(3):  # the first call loads kernels
        start_s = time.perf_counter()
        parts = F.linear(F.layer_norm(states, [width]), weights).unflatten(2, (12, heads, 64))
        mixed = F.scaled_dot_product_attention(*parts[:, :, :3].permute(2, 0, 3, 1, 4))
        (mixed.sum() + F.gelu(parts[:, :, 3:7]).sum()).item()
        times_s.append(time.perf_counter() - start_s)
    return len(states) * _flop(width, tokens) / min(times_s)
