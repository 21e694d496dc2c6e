"""Image encoders, such as DINOv2: each row is the mean over all tokens of its last frame."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from neuroworld.artefacts.features import Features, row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import Batches, group_means, layer_groups, load_model
from neuroworld.stimuli.media import EARLY_S, frames_at
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import Video

TOKENS = 256  # of a usual frame; it only sizes the batches


class Encoder:
    def __init__(self, folder: Path, settings: Video, compute: Compute) -> None:
        model = load_model(folder, compute)
        self.model = getattr(model, "vision_model", model)  # CLIP and SigLIP also read text
        # Pillow's resize, so that the features do not depend on whether torchvision is installed.
        self.processor = AutoImageProcessor.from_pretrained(
            folder, backend="pil", local_files_only=True
        )
        self.settings, self.dtype = settings, model.dtype
        self.depth = self.model.config.num_hidden_layers
        self.groups = layer_groups(settings.layers, self.depth)
        self.batches = Batches(self._encode, model.device, compute.extraction_batch, TOKENS)

    def __call__(self, stimulus: Stimulus) -> Features:
        hz = self.settings.hz
        rows = row_count(media_length_s(stimulus, "video"), hz)
        times_s = np.arange(1, rows + 1) / hz - EARLY_S
        frames = frames_at(stimulus.video, times_s, stimulus.clip_s, self.settings.reader)
        values = self.batches(map(self._pixels, frames), rows, f"video {stimulus.name}")
        return Features(values.numpy(), hz, past_only=True)

    def _pixels(self, frame: np.ndarray) -> Tensor:
        return self.processor(Image.fromarray(frame), return_tensors="pt")["pixel_values"][0]

    def _encode(self, pixels: Tensor) -> Tensor:
        states = self.model(pixels.to(self.dtype), output_hidden_states=True).hidden_states
        return group_means(states, self.groups, lambda state: state.mean(1, dtype=torch.float32))
