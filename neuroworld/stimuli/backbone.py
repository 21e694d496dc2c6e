"""What the backbones share: loading, layer groups, batches and fast matrix products."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from safetensors import SafetensorError
from torch import Tensor
from tqdm import tqdm

from neuroworld.errors import InputError
from neuroworld.hardware import backbone_device, choose_dtype
from neuroworld.settings import Compute

log = logging.getLogger("neuroworld")

# Enough to fill the device; more only costs memory.
BATCH_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 32_768}
UNUSED_WEIGHTS = ("masked_spec_embed", "pooler.")  # no hidden state depends on them
ACTIVATIONS = {"none": lambda x: x, "gelu": F.gelu, "swish": F.silu}
QUERY_CHUNK, CHUNK_SCORES = 512, 2**20  # a chunk's scores stay in the CPU's cache


def load_model(folder: Path, compute: Compute, kind: str = "AutoModel") -> Any:
    """A frozen transformers model on the chosen device, read from disk alone."""
    device = backbone_device(compute)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # unused heads are expected; missing weights stop us
    try:
        model, report = getattr(transformers, kind).from_pretrained(
            folder,
            dtype=choose_dtype(compute, device),
            local_files_only=True,
            use_safetensors=True,
            output_loading_info=True,
        )
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder} cannot be loaded ({error}). Download it again.") from error
    if missing := sorted(k for k in report["missing_keys"] if not k.startswith(UNUSED_WEIGHTS)):
        raise InputError(f"{folder} lacks weights such as {missing[0]}. Download it again.")
    return model.to(device).eval().requires_grad_(False)


def layer_groups(cuts: Sequence[float], layers: int) -> list[range]:
    """Which hidden states each group averages. State 0 is the embedding; the last cut is inside."""
    edges = [int(round(cut * layers, 6)) for cut in cuts]
    edges[-1] += 1
    groups = [range(start, stop) for start, stop in pairwise(edges)]
    if not all(groups):
        raise InputError(
            f"`layers: {list(cuts)}` leaves a group empty in a model of {layers} layers. "
            "Space the cut points further apart."
        )
    return groups


def group_means(
    states: Iterable[Tensor],
    groups: Sequence[range],
    pool: Callable[[Tensor], Tensor],
) -> Tensor:
    """Pool each state to (rows, width) as it comes, then average: (rows, groups, width)."""
    first, stop = min(g.start for g in groups), max(g.stop for g in groups)
    pooled = torch.stack([pool(state) for state in islice(states, first, stop)], dim=1)
    return torch.stack([pooled[:, g.start - first : g.stop - first].mean(1) for g in groups], dim=1)


class Batches:
    """Runs a network over a stream of inputs, halving the batch when the GPU's memory runs out."""

    def __init__(
        self,
        network: Callable[[Tensor], Tensor],
        device: torch.device,
        size: int | None,
        tokens: int,
    ) -> None:
        self.network, self.device = network, device
        self.size = size or max(1, BATCH_TOKENS[device.type] // tokens)

    @torch.inference_mode()
    def __call__(self, inputs: Iterable[Tensor], count: int, label: str) -> Tensor:
        """The outputs joined on the host. Only inputs of one shape share a batch: none is padded.

        Outputs stay on the device until the end, so that decoding overlaps the GPU's work.
        """
        outputs = []
        progress = tqdm(inputs, label, count, mininterval=5.0, delay=5.0)
        for _, alike in groupby(progress, key=lambda item: item.shape):
            while batch := list(islice(alike, self.size)):
                outputs += self._run(torch.stack(batch))
        return torch.cat(outputs).cpu()

    def _run(self, batch: Tensor) -> list[Tensor]:
        while True:
            try:
                return [self.network(part.to(self.device)) for part in batch.split(self.size)]
            except torch.OutOfMemoryError:
                if self.size == 1:
                    raise
                self.size //= 2
                log.warning("The GPU ran out of memory; trying batches of %d", self.size)


class Linear:
    """A frozen linear map and its activation. oneDNN fuses them, on weights laid out once."""

    def __init__(self, weight: Tensor, bias: Tensor | None, activation: str = "none") -> None:
        self.bias, self.activation = bias, activation
        self.packed = (
            weight.is_cpu
            and torch.backends.mkldnn.is_available()
            and torch.backends.cpu.get_cpu_capability() == "AVX512"
        )
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight) if self.packed else weight

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if not self.packed:
            return ACTIVATIONS[self.activation](F.linear(x, self.weight, self.bias))
        exact = "none" if self.activation == "gelu" else ""
        return torch.ops.mkldnn._linear_pointwise(
            x, self.weight, self.bias, self.activation, [], exact
        )


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """From (batch, heads, tokens, size), the query already scaled, to (batch, tokens, width)."""
    if not (query.is_cpu and query.dtype == torch.bfloat16):
        mixed = F.scaled_dot_product_attention(query, key, value, scale=1.0)
        return mixed.transpose(1, 2).flatten(2)
    # The CPU's fused attention gains nothing from bfloat16, but plain products do.
    shape, tokens = query.shape, query.shape[2]
    query, key, value = (x.contiguous().flatten(0, 1) for x in (query, key.mT, value))
    mixed = torch.empty_like(query)
    step = max(1, CHUNK_SCORES // (min(tokens, QUERY_CHUNK) * tokens))
    for head in range(0, len(query), step):
        heads = slice(head, head + step)
        for row in range(0, tokens, QUERY_CHUNK):
            chunk = heads, slice(row, row + QUERY_CHUNK)
            mixed[chunk] = (query[chunk] @ key[heads]).softmax(-1) @ value[heads]
    return mixed.view(shape).transpose(1, 2).flatten(2)
