"""The two operations that take a backbone's time: stock on a GPU, faster forms on x86 CPUs."""

import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS = {"none": lambda x: x, "gelu": F.gelu, "swish": F.silu}
QUERY_CHUNK, CHUNK_SCORES = 512, 2**20  # a chunk's scores stay in the CPU's cache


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
