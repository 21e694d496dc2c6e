"""Llama features: each row is the sum of the words that ended in it, each read in its context."""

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


class Encoder:
    def __init__(self, folder: Path, settings: Text, compute: Compute) -> None:
        self.model = load_model(folder, compute)
        self.tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self.settings, self.dtype = settings, self.model.dtype
        self.groups = layer_groups(settings.layers, self.model.config.num_hidden_layers)
        start = self.tokenizer.bos_token_id
        self.opening = [start] if settings.start_token and start is not None else []

    def __call__(self, stimulus: Stimulus) -> Features:
        words, word_rows, rows = word_content(stimulus) or ([], [], 1)
        values = torch.zeros(rows, len(self.groups), self.model.config.hidden_size)
        # The model is causal, so one pass serves every word in it. The passes overlap by half.
        context = self.settings.context_words
        for start in range(0, max(len(words) - context, 1), context):
            known, stop = context if start else 0, start + 2 * context
            vectors = self.word_vectors(words[start:stop])[known:]
            values.index_add_(0, torch.tensor(word_rows[start + known : stop]), vectors)
        return Features(values.numpy(), HZ, past_only=True)

    @torch.inference_mode()
    def word_vectors(self, words: list[str]) -> Tensor:
        """The mean over each word's own tokens, from one pass: (words, groups, width)."""
        text = self.tokenizer(
            " ".join(words), add_special_tokens=False, return_offsets_mapping=True
        )
        ids = torch.tensor([self.opening + text["input_ids"]], device=self.model.device)
        if ids.shape[1] > (limit := self.model.config.max_position_embeddings):
            raise InputError(
                f"{len(words)} words make {ids.shape[1]} tokens, but {self.model.name_or_path} "
                f"reads at most {limit}. Lower features.text.context_words."
            )
        states = self.model(ids, output_hidden_states=True, use_cache=False).hidden_states
        tokens = group_means(states, self.groups, lambda s: s[0, len(self.opening) :].float()).cpu()
        # A token belongs to the word of its last character; a space, to the word after it.
        word_ends = np.cumsum([len(word) + 1 for word in words]) - 1
        owners = torch.tensor(
            np.searchsorted(word_ends, [end for _, end in text["offset_mapping"]])
        )
        sums = tokens.new_zeros(len(words), *tokens.shape[1:]).index_add_(0, owners, tokens)
        return sums / owners.bincount(minlength=len(words)).clamp(min=1)[:, None, None]
