"""Text features beside one float32 pass per word. Loading is not timed."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, PreTrainedTokenizerFast

from benchmarks import stock
from benchmarks.backbones import DEVICE, ON_GPU, compared, random_checkpoint, sampled
from benchmarks.harness import Comparison, measure
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.settings import Text
from neuroworld.stimuli.text import Encoder

SHAPES = {  # width, feed-forward width, layers, heads, key heads
    "SmolLM2-135M": (576, 1536, 30, 9, 3),
    "Llama-3.2-3B": (3072, 8192, 28, 24, 8),
}
SAMPLE = 8


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    """One word ends in each row. The peer's sample is spread evenly over the context lengths."""
    count, name = {"small": 512, "large": 1024}[size], "Llama-3.2-3B" if ON_GPU else "SmolLM2-135M"
    vocabulary = {token: i for i, token in enumerate(["<s>", ",", *map(str, range(1000))])}
    # A comma after every fourth word gives the 1.25 tokens a word of real dialogue.
    picks = np.random.default_rng(0).integers(0, 1000, count)
    words = [f"{pick}{',' * (i % 4 == 3)}" for i, pick in enumerate(picks)]
    table = scratch / "words.tsv"
    lines = (f"{word}\t{i / 2}\t0.4\n" for i, word in enumerate(words))
    table.write_text("word\tonset\tduration\n" + "".join(lines))

    folder = random_checkpoint(_config(name, len(vocabulary)), scratch / "weights")
    splitter = Tokenizer(models.WordLevel(vocabulary))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter, bos_token="<s>")
    tokenizer.save_pretrained(folder)

    encode, stimulus = (
        Encoder(folder, Text(), Compute()),
        Stimulus(name="words", group="", transcript=table),
    )
    encode(stimulus)  # one pass is so short that reading the weights from disk would show
    ours = measure(lambda: encode(stimulus).values)

    model = stock.stock_model(folder, torch.float32, DEVICE)
    rows = list(range(count // SAMPLE // 2, count, count // SAMPLE))
    peer = sampled(lambda row: stock.word_features(model, tokenizer, words[: row + 1]), rows, count)
    return [compared(f"Text, {name}, {count} words", "One pass per word", ours, peer, rows)]


def _config(name: str, vocabulary_size: int) -> LlamaConfig:
    width, inner, layers, heads, key_heads = SHAPES[name]
    return LlamaConfig(
        vocab_size=vocabulary_size,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
    )
