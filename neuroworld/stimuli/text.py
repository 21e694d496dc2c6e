"""Causal language models: a row is the sum of the words that ended in it, each in its context."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer

from neuroworld.artefacts.features import HZ, Features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import group_means, layer_groups, load_model
from neuroworld.stimuli.settings import Text
from neuroworld.stimuli.transcripts import word_content

# The most tokens that a model reads. Past the last, Phi-3 rescales even the earlier positions.
LENGTH_KEYS = ("max_position_embeddings", "max_seq_len", "original_max_position_embeddings")
LEAK_SHARE = 0.05  # of the change in later states; a mixture of experts rounds differently


class Encoder:
    def __init__(self, folder: Path, settings: Text, compute: Compute) -> None:
        self.model = load_model(folder, compute)
        self.tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self.settings, self.dtype = settings, self.model.dtype
        config = self.model.config.get_text_config()
        self.depth = config.num_hidden_layers
        self.groups = layer_groups(settings.layers, self.depth)
        start = self.tokenizer.bos_token_id
        self.opening = [start] if settings.start_token and start is not None else []
        limits = [getattr(config, key, None) or math.inf for key in LENGTH_KEYS]
        self.room = min(limit for limit in limits if limit > 0) - len(self.opening)  # in tokens
        self.width = self._require_causal()

    def __call__(self, stimulus: Stimulus) -> Features:
        words, word_rows, rows = word_content(stimulus) or ([], [], 1)
        values = torch.zeros(rows, len(self.groups), self.width)
        # The model is causal, so one pass serves every word in it. The passes overlap by half,
        # and where one starts depends only on words that have been read.
        context, start, known = self.settings.context_words, 0, 0
        while known < len(words):
            ids, owners = self._tokens(offered := words[start : start + 2 * context])
            lengths = owners.bincount(minlength=len(offered))
            count = int((lengths.cumsum(0) <= self.room).sum())
            if (stop := start + count) <= known:
                raise InputError(
                    f"{stimulus.transcript} has a word, '{words[known][:40]}', that is too long "
                    f"for {self.model.name_or_path}. Put spaces in it, or remove it."
                )
            ids, owners = ids[owners < count], owners[owners < count]
            vectors = self._pooled(ids, owners, count)[known - start :]
            values.index_add_(0, torch.tensor(word_rows[known:stop]), vectors)
            in_half = int((lengths[:count].flip(0).cumsum(0) <= self.room / 2).sum())
            kept = min(context, count if count == len(offered) else in_half)
            start, known = stop - kept, stop
        return Features(values.numpy(), HZ, past_only=True)

    def word_vectors(self, words: list[str]) -> Tensor:
        """The mean over each word's own tokens, from one pass: (words, groups, width)."""
        return self._pooled(*self._tokens(words), len(words))

    def _tokens(self, words: list[str]) -> tuple[Tensor, Tensor]:
        """Each token, and its word: that of its last character, or the one after a space."""
        text = self.tokenizer(
            " ".join(words), add_special_tokens=False, return_offsets_mapping=True
        )
        word_ends = np.cumsum([len(word) + 1 for word in words]) - 1
        owners = np.searchsorted(word_ends, [end for _, end in text["offset_mapping"]])
        return torch.tensor(text["input_ids"], dtype=torch.long), torch.tensor(owners).long()

    @torch.inference_mode()
    def _pooled(self, ids: Tensor, owners: Tensor, words: int) -> Tensor:
        states = self._states([*self.opening, *ids.tolist()])
        tokens = group_means(states, self.groups, lambda s: s[0, len(self.opening) :].float()).cpu()
        sums = tokens.new_zeros(words, *tokens.shape[1:]).index_add_(0, owners, tokens)
        return sums / owners.bincount(minlength=words).clamp(min=1)[:, None, None]

    def _states(self, ids: list[int]) -> tuple[Tensor, ...]:
        tokens = torch.tensor([ids], device=self.model.device)
        return self.model(tokens, output_hidden_states=True, use_cache=False).hidden_states

    @torch.inference_mode()
    def _require_causal(self) -> int:
        """No config says for certain which way a model reads, so it is tried. Returns its width."""
        a, b, c, d = self._tokens(list("abcd"))[0][-4:].tolist()
        first, second = (self._states([a, b, *[end] * 6])[-1][0].float() for end in (c, d))
        change = (first - second).norm(dim=1)
        if change[:2].max() > LEAK_SHARE * change[2:].mean():
            raise InputError(
                f"{self.settings.checkpoint} reads both ways, so that later words would change "
                "earlier features. Name a causal language model."
            )
        return first.shape[1]
