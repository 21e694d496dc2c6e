"""Whisper's encoder, wav2vec 2.0, HuBERT and WavLM: the newest 0.5 s of a trailing window.

They hear both ways, so each row has a window of its own, prepared by the checkpoint's extractor.
"""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoFeatureExtractor

from neuroworld.artefacts.features import HZ, Features, row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import Batches, group_means, layer_groups, load_model
from neuroworld.stimuli.media import SAMPLE_HZ, sound_rows
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import Audio

WHISPER_STRIDE = 320  # samples from one token to the next


class Encoder:
    def __init__(self, folder: Path, settings: Audio, compute: Compute) -> None:
        is_whisper = AutoConfig.from_pretrained(folder).model_type == "whisper"
        if compute.precision == "auto" and not is_whisper:
            # In bfloat16, some of wav2vec 2.0's windows fall to a cosine of 0.98.
            compute = compute.model_copy(update={"precision": "float32"})
        model = load_model(folder, compute)
        self.model = model.encoder if is_whisper else model
        self.extractor = AutoFeatureExtractor.from_pretrained(folder, local_files_only=True)
        self.settings, self.dtype = settings, model.dtype
        self.depth = model.config.num_hidden_layers
        self.groups = layer_groups(settings.layers, self.depth)
        self.stride = getattr(model.config, "inputs_to_logits_ratio", WHISPER_STRIDE)
        heard_s = getattr(self.extractor, "chunk_length", settings.window_s)  # Whisper pads to it
        if settings.window_s > heard_s or self.extractor.sampling_rate != SAMPLE_HZ:
            raise InputError(
                f"{settings.checkpoint} hears {heard_s:g} s at {self.extractor.sampling_rate} Hz. "
                f"Name a model for {SAMPLE_HZ} Hz, and keep `window_s` within what it hears."
            )
        tokens = round(heard_s * SAMPLE_HZ / self.stride)
        self.batches = Batches(self._encode, model.device, compute.extraction_batch, tokens)

    def __call__(self, stimulus: Stimulus) -> Features:
        rows = row_count(media_length_s(stimulus, "audio"))
        values = self.batches(self._windows(stimulus, rows), rows, f"audio {stimulus.name}")
        return Features(values.numpy(), HZ, past_only=True)

    def _windows(self, stimulus: Stimulus, rows: int) -> Iterator[Tensor]:
        """Each row's samples with those before them. Windows near the start are shorter."""
        window: deque[np.ndarray] = deque(maxlen=round(self.settings.window_s * HZ))
        for block in sound_rows(stimulus, rows, self.settings.resampler):
            window.append(block)
            yield torch.from_numpy(np.concatenate(window))

    def _encode(self, windows: Tensor) -> Tensor:
        made = self.extractor(list(windows.cpu().numpy()), sampling_rate=SAMPLE_HZ)
        inputs = torch.from_numpy(np.stack(made[self.model.main_input_name]))
        output = self.model(inputs.to(windows.device, self.dtype), output_hidden_states=True)
        heard, newest = windows.shape[1] // self.stride, round(SAMPLE_HZ / HZ / self.stride)
        return group_means(
            output.hidden_states,
            self.groups,
            lambda state: state[:, :heard][:, -newest:].mean(1, dtype=torch.float32),
        )
