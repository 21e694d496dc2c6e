"""Wav2Vec-BERT's encoder on the weights that transformers loads, without its transposes."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from neuroworld.errors import InputError
from neuroworld.stimuli.kernels import Linear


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
