"""V-JEPA 2 features: each row is the mean over all tokens of the clip that ends with it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from neuroworld.artefacts.features import Features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import file_digest
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import Batches, group_means, layer_groups, load_model
from neuroworld.stimuli.decord_frames import decord_frames
from neuroworld.stimuli.grid import row_count
from neuroworld.stimuli.media import decode_frames, frames_at
from neuroworld.stimuli.probe import clip_lengths_s
from neuroworld.stimuli.settings import Video
from neuroworld.stimuli.vjepa import VJepa

IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# A frame that appears just as a row ends belongs to the next row; containers round to 1 ms.
EARLY_S = 0.002


def content(stimulus: Stimulus) -> object:
    """All of the stimulus that the features depend on; None when it has no pictures."""
    return [list(map(file_digest, stimulus.video)), stimulus.clip_s] if stimulus.video else None


class Encoder:
    def __init__(self, folder: Path, settings: Video, compute: Compute) -> None:
        model = load_model(folder, compute)
        self.settings, self.dtype = settings, model.dtype
        self.groups = layer_groups(settings.layers, model.config.num_hidden_layers)
        self.network = VJepa(model, settings.frames, settings.size_px)
        self.batches = Batches(self._encode, compute, self.network.tokens)
        colours = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_SD], device=model.device)
        self.mean, self.sd = colours[..., None, None]

    def __call__(self, stimulus: Stimulus) -> Features:
        rows = row_count(sum(clip_lengths_s(stimulus.video, stimulus.clip_s)), self.settings.hz)
        values = self.batches(clips(stimulus, self.settings, rows), rows, f"video {stimulus.name}")
        return Features(values.numpy(), self.settings.hz, past_only=True)

    def _encode(self, pixels: torch.Tensor) -> torch.Tensor:
        states = self.network.states((pixels - self.mean) / self.sd)
        return group_means(states, self.groups, lambda state: state.mean(1, dtype=torch.float32))


def clips(stimulus: Stimulus, settings: Video, rows: int) -> Iterator[torch.Tensor]:
    """Each row's (frames, 3, size, size) uint8. Clips overlap, so each frame is resized once."""
    ends_s = np.arange(1, rows + 1) / settings.hz - EARLY_S
    back_s = np.arange(settings.frames)[::-1] * settings.window_s / settings.frames
    times_s, picks = np.unique(np.round(ends_s[:, None] - back_s, 6), return_inverse=True)
    decode = decord_frames if settings.reader == "decord" else decode_frames
    frames = frames_at(stimulus.video, times_s, stimulus.clip_s, decode)
    ring: dict[int, torch.Tensor] = {}
    count, previous = 0, None
    for wanted in picks.reshape(rows, -1).tolist():
        while count <= wanted[-1]:
            if (frame := next(frames)) is not previous:
                previous, square = frame, central_square(frame, settings.size_px)
            ring[count] = square
            count += 1
        ring = {index: kept for index, kept in ring.items() if index >= wanted[0]}
        yield torch.stack([ring[index] for index in wanted])


def central_square(frame: np.ndarray, size_px: int) -> torch.Tensor:
    """V-JEPA's resize and crop, from (height, width, 3) to (3, size, size)."""
    short_px = size_px * 256 // 224
    height, width = (side * short_px // min(frame.shape[:2]) for side in frame.shape[:2])
    image = torch.from_numpy(np.ascontiguousarray(frame))[None].permute(0, 3, 1, 2)
    image = F.interpolate(image, (height, width), mode="bilinear", antialias=True)[0]
    top, left = (height - size_px) // 2, (width - size_px) // 2
    return image[:, top : top + size_px, left : left + size_px].contiguous()
