"""Tiny random-weight checkpoints of the three backbone classes, made offline."""

from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

SENTENCE = "the quick brown fox jumps over a lazy dog while seven monkeys watch and then we go home"


def tiny_backbones(folder):
    """Save the checkpoints under `folder` and return a `features:` section that names them."""
    folder = Path(folder)
    hf.logging.disable_progress_bar()
    shape = {"num_hidden_layers": 4, "num_attention_heads": 2, "initializer_range": 0.2}
    tokenizer = _tokenizer()
    configs = {
        "video": hf.VJEPA2Config(
            hidden_size=40,
            pred_hidden_size=24,
            pred_num_attention_heads=2,
            pred_num_hidden_layers=1,
            **shape,
        ),
        "audio": hf.Wav2Vec2BertConfig(
            hidden_size=32, intermediate_size=64, output_hidden_size=32, **shape
        ),
        "text": hf.LlamaConfig(
            vocab_size=len(tokenizer), hidden_size=32, intermediate_size=64, **shape
        ),
    }
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for modality, config in configs.items():
            hf.AutoModel.from_config(config).save_pretrained(folder / modality)
    tokenizer.save_pretrained(folder / "text")
    return {
        "video": {"checkpoint": str(folder / "video"), "frames": 4, "size_px": 32, "window_s": 1.0},
        "audio": {"checkpoint": str(folder / "audio"), "window_s": 1.0},
        "text": {"checkpoint": str(folder / "text")},
    }


def _tokenizer():
    """Byte-level, as Llama's is: the words of SENTENCE are one token each, others several."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([SENTENCE], trainer)
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>")
