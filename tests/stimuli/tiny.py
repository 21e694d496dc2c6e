"""Tiny random-weight checkpoints of every family of backbones, made offline."""

from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from neuroworld.stimuli.settings import FAMILIES

LANGUAGE_MODELS = {  # learnt and rotary positions, and no attention at all
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 64},
    "llama": {"intermediate_size": 64},
    "qwen2": {"intermediate_size": 64, "num_key_value_heads": 1},
    "mamba": {"state_size": 4},
}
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


def tiny_family(model_type, folder, **changes):
    """Save one checkpoint, with its processor, and return an entry of `features.extra`."""
    hf.logging.disable_progress_bar()
    if own := {"vjepa2": "video", "wav2vec2-bert": "audio"}.get(model_type):
        return tiny_backbones(folder)[own]
    section = {"checkpoint": str(folder)}
    shape = {"num_hidden_layers": 4, "num_attention_heads": 2, "hidden_size": 32}
    shape |= {"initializer_range": 0.2}
    wide = shape | {"intermediate_size": 64}
    family = FAMILIES.get(model_type)
    if family is None:
        (tokenizer := _tokenizer()).save_pretrained(folder)
        values = shape | LANGUAGE_MODELS.get(model_type, {}) | {"vocab_size": len(tokenizer)}
    elif family.input == "video":
        values = wide | {"image_size": 32, "patch_size": 8}
        if model_type in ("clip", "siglip"):
            values = {"vision_config": values, "text_config": wide | {"vocab_size": 8}}
        crop = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
        hf.CLIPImageProcessorPil(**crop).save_pretrained(folder)
    elif model_type == "whisper":
        values = {"d_model": 32, "encoder_layers": 4, "encoder_attention_heads": 2, "init_std": 0.2}
        values |= {"decoder_layers": 1, "decoder_attention_heads": 2, "max_source_positions": 150}
        values |= {"encoder_ffn_dim": 64, "decoder_ffn_dim": 8, "vocab_size": 8, "pad_token_id": 0}
        hf.WhisperFeatureExtractor(chunk_length=3).save_pretrained(folder)
    else:
        values = wide | {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 16}
        hf.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = hf.AutoConfig.for_model(model_type, **values | changes)
        hf.AutoModel.from_config(config).save_pretrained(folder)
    return section | ({"window_s": 1.5} if family and family.input == "audio" else {})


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
