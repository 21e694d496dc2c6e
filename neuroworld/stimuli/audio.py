"""Wav2Vec-BERT features: each row is the mean over the newest 0.5 s of a trailing window."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import SeamlessM4TFeatureExtractor

from neuroworld.artefacts.features import HZ, Features, row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import (
    Batches,
    Linear,
    group_means,
    layer_groups,
    load_model,
)
from neuroworld.stimuli.media import SAMPLE_HZ, sound_rows
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import Audio

ROW_TOKENS = 25  # a token is two mel frames of 10 ms
OVERLAP = 320  # samples of a row that the next row's first mel frames also cover
TRIBE_CHUNK_ROWS = 120
MEL = SeamlessM4TFeatureExtractor()


class Encoder:
    def __init__(self, folder: Path, settings: Audio, compute: Compute) -> None:
        model = load_model(folder, compute)
        self.settings, self.dtype = settings, model.dtype
        self.depth = model.config.num_hidden_layers
        self.groups = layer_groups(settings.layers, self.depth)
        self.network = Conformer(model)
        self.past_only = settings.mode == "past_only"
        rows = round(settings.window_s * HZ) if self.past_only else TRIBE_CHUNK_ROWS
        self.batches = Batches(
            self._encode, model.device, compute.extraction_batch, rows * ROW_TOKENS
        )

    def __call__(self, stimulus: Stimulus) -> Features:
        rows = row_count(media_length_s(stimulus, "audio"))
        blocks = sound_rows(stimulus, rows, self.settings.resampler)
        label = f"audio {stimulus.name}"
        if self.past_only:
            values = self.batches(trailing_windows(blocks, self.settings), rows, label)
        else:
            starts = range(0, max(rows - TRIBE_CHUNK_ROWS // 2, 0) + 1, TRIBE_CHUNK_ROWS)
            chunks = (_whole_chunk(islice(blocks, size)) for size in np.diff([*starts, rows]))
            values = self.batches(chunks, len(starts), label)
        return Features(values.numpy(), HZ, self.past_only)

    def _encode(self, frames: Tensor) -> Tensor:
        pool = _newest_row if self.past_only else _one_token_per_row
        return group_means(self.network.states(frames), self.groups, pool)


def trailing_windows(blocks: Iterable[np.ndarray], settings: Audio) -> Iterator[Tensor]:
    """For each row of sound, the model's input (tokens, 160) for the window that ends with it.

    Mel frames are computed once. They are standardised by the recent past, since a window's own
    statistics would erase its loudness. Windows near the start are shorter, not padded.
    """
    window: deque[np.ndarray] = deque(maxlen=round(settings.window_s * HZ))
    moments: deque[np.ndarray] = deque(maxlen=round(settings.normalise_s * HZ))
    tail = np.zeros(0, np.float32)
    for block in blocks:
        mel = _log_mel(np.concatenate([tail, block]))
        tail = block[-OVERLAP:]
        window.append(mel)
        moments.append(np.stack([np.ones_like(mel), mel, mel**2]).sum(axis=1))
        count, total, squares = sum(moments, np.zeros((3, 1)))
        variance = np.maximum(squares - total**2 / count, 0.0) / (count - 1)
        # The oldest row's first two frames reach back before the window.
        frames = np.concatenate(window)[2 - 2 * ROW_TOKENS * len(window) :]
        frames = (frames - total / count) / np.sqrt(variance + 1e-7)
        yield torch.from_numpy(frames.reshape(len(frames) // 2, -1)).float()


def _log_mel(samples: np.ndarray) -> np.ndarray:
    """(frames, 80), not standardised."""
    made = MEL(samples, sampling_rate=SAMPLE_HZ, do_normalize_per_mel_bins=False)
    return made["input_features"].reshape(-1, MEL.num_mel_bins).astype(np.float64)


def _whole_chunk(blocks: Iterable[np.ndarray]) -> Tensor:
    """TRIBE's input: the waveform, and then each mel bin, standardised over the whole chunk."""
    samples = np.concatenate(list(blocks))
    samples = (samples - samples.mean()) / (samples.std() + 1e-8)
    return torch.from_numpy(MEL(samples, sampling_rate=SAMPLE_HZ)["input_features"][0])


def _newest_row(state: Tensor) -> Tensor:
    return state[:, -ROW_TOKENS:].mean(1, dtype=torch.float32)


def _one_token_per_row(state: Tensor) -> Tensor:
    """Nearest-neighbour picking, as TRIBE does it."""
    tokens = state.shape[1]
    rows = round(tokens / ROW_TOKENS)
    return state[:, torch.arange(rows) * tokens // rows].flatten(0, 1).float()


class Conformer:
    """Gives the `hidden_states` of `Wav2Vec2BertModel`, one state at a time.

    The residual and the attention scores stay in float32: bfloat16 spoils the odd window.
    """

    def __init__(self, model: Any) -> None:
        config = model.config
        if config.position_embeddings_type != "relative_key":
            raise InputError(
                f"{model.name_or_path} has '{config.position_embeddings_type}' positions. Name "
                "facebook/w2v-bert-2.0 or a model tuned from it, which have 'relative_key'."
            )
        self.embed = model.feature_projection.float()
        self.reach = config.left_max_position_embeddings, config.right_max_position_embeddings
        self.blocks = [_Block(layer, config.hidden_act) for layer in model.encoder.layers]

    def states(self, frames: Tensor) -> Iterator[Tensor]:
        """Standardised mel pairs (batch, tokens, 160) to states of (batch, tokens, width)."""
        x = self.embed(frames)[0]
        yield x
        (left, right), places = self.reach, torch.arange(x.shape[1], device=x.device)
        distances = (places - places[:, None]).clamp(-left, right) + left
        for block in self.blocks:
            x = block(x, distances)
            yield x


class _HalfStep:
    """A feed-forward branch, half of which joins the residual."""

    def __init__(self, norm: Any, branch: Any, activation: str) -> None:
        widen, narrow = branch.intermediate_dense, branch.output_dense
        self.norm, self.widen = norm.float(), Linear(widen.weight, widen.bias, activation)
        self.narrow = Linear(narrow.weight / 2, narrow.bias / 2)

    def __call__(self, x: Tensor) -> Tensor:
        return x + self.narrow(self.widen(self.norm(x)))


class _Block:
    def __init__(self, layer: Any, activation: str) -> None:
        attention, conv = layer.self_attn, layer.conv_module
        self.first = _HalfStep(layer.ffn1_layer_norm, layer.ffn1, activation)
        self.second = _HalfStep(layer.ffn2_layer_norm, layer.ffn2, activation)
        self.attention_norm = layer.self_attn_layer_norm.float()
        self.final_norm = layer.final_layer_norm.float()
        self.positions = attention.distance_embedding.weight  # (distances, head size)
        q, k, v = attention.linear_q, attention.linear_k, attention.linear_v
        scale = self.positions.shape[1] ** -0.5
        self.qkv = Linear(
            torch.cat([q.weight * scale, k.weight, v.weight]),
            torch.cat([q.bias * scale, k.bias, v.bias]),
        )
        self.project = Linear(attention.linear_out.weight, attention.linear_out.bias)
        self.conv_norm, self.depthwise_norm = conv.layer_norm.float(), conv.depthwise_layer_norm
        self.gated = Linear(conv.pointwise_conv1.weight.squeeze(2), None)
        self.depthwise, self.activation = conv.depthwise_conv.weight[:, :, None], conv.activation
        self.mix = Linear(conv.pointwise_conv2.weight.squeeze(2), None)

    def __call__(self, x: Tensor, distances: Tensor) -> Tensor:
        x = self.first(x)
        x += self._attention(self.attention_norm(x), distances)
        x += self._convolution(self.conv_norm(x))
        return self.final_norm(self.second(x))

    def _attention(self, x: Tensor, distances: Tensor) -> Tensor:
        heads = self.qkv(x).unflatten(-1, (3, -1, self.positions.shape[1]))
        heads = heads.float() if heads.is_cpu else heads  # a GPU's kernel widens scores itself
        query, key, value = heads.permute(2, 0, 3, 1, 4).contiguous()
        # There are few distances, so each query meets each of them once, not once per key.
        by_distance = F.linear(query, self.positions.to(query))
        bias = by_distance.gather(3, distances.expand(*query.shape[:2], -1, -1))
        mixed = F.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
        return self.project(mixed.transpose(1, 2).flatten(2))

    def _convolution(self, x: Tensor) -> Tensor:
        past = F.pad(F.glu(self.gated(x)), (0, 0, self.depthwise.shape[-1] - 1, 0))
        # As a channels-last image, which is how the samples already lie in memory.
        x = F.conv2d(past[:, None].permute(0, 3, 1, 2), self.depthwise, groups=x.shape[-1])
        return self.mix(self.activation(self.depthwise_norm(x.squeeze(2).mT)))
