"""What is particular to each family, and how the config names further backbones."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from benchmarks import stock
from benchmarks.conformance import extractor_of
from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.config import parse_config
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli.settings import Extraction
from tests.stimuli.movies import write_media
from tests.stimuli.test_backbones import spoken
from tests.stimuli.tiny import SENTENCE, tiny_family

COMPUTE = Compute(device="cpu", precision="float32")


@pytest.fixture
def extract(tmp_path):
    def values(section, stimulus):
        extractor = extractor_of(section, COMPUTE, tmp_path / "cache")
        return read_features(extractor.file(stimulus)).values

    return values


def features_of(**section):
    values = {"datasets": {"a": {"layout": "simulated"}}, "features": section}
    return parse_config(values, "study.yaml").features


def configured(folder, **config):
    """A checkpoint that can be identified, but not loaded."""
    for name in ("model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (folder / name).touch()
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def test_a_short_context_is_filled_as_far_as_it_goes(extract, tmp_path):
    section = tiny_family("gpt2", tmp_path / "gpt2", n_positions=9)
    words = SENTENCE.split()[:18]  # one token each, but for the first of a pass
    model = stock.stock_model(section["checkpoint"], torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(section["checkpoint"])
    ours = extract(section, spoken(tmp_path / "a.tsv", words))
    starts = []
    for last, row in enumerate(ours):
        contexts = {first: words[first : last + 1] for first in range(last + 1)}
        fitting = (f for f, c in contexts.items() if len(tokenizer(" ".join(c))["input_ids"]) < 9)
        plain = {f: stock.word_features(model, tokenizer, contexts[f]) for f in fitting}
        (start,) = (first for first in plain if np.allclose(row, plain[first], atol=1e-4))
        starts.append(start)
    assert starts[:9] == [0] * 8 + [4] and starts == sorted(starts)
    assert all(last - start >= 2 for last, start in enumerate(starts) if start)


@pytest.mark.parametrize("seed", range(3))
def test_later_words_do_not_move_the_passes_of_earlier_ones(extract, tmp_path, seed):
    section, rng = (
        tiny_family("gpt2", tmp_path / "gpt2", n_positions=24),
        np.random.default_rng(seed),
    )
    words = rng.choice([*SENTENCE.split(), "Größe", "xylophone"], 60)
    whole = extract(section, spoken(tmp_path / "a.tsv", words))
    for count in rng.integers(1, 60, 3):
        part = extract(section, spoken(tmp_path / "b.tsv", words[:count]))
        np.testing.assert_allclose(part, whole[:count], atol=1e-4)
    with pytest.raises(InputError, match=r"a word, 'xxx.*too long"):
        extract(section, spoken(tmp_path / "c.tsv", [*words, "x" * 30]))


def test_a_model_that_reads_both_ways_is_refused_whatever_its_config_says(extract, tmp_path):
    section = tiny_family("distilbert", tmp_path / "hidden", hidden_dim=64)
    with pytest.raises(InputError, match="reads both ways"):
        extract(section, spoken(tmp_path / "a.tsv", ["fox"]))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architectures": ["DistilBertForMaskedLM"], "vocab_size": 9}, "reads both ways"),
        ({"model_type": "bert", "type_vocab_size": 2, "vocab_size": 9}, "reads both ways"),
        ({"model_type": "t5", "is_encoder_decoder": True, "vocab_size": 9}, "reads both ways"),
        ({"model_type": "sew", "conv_dim": [8], "vocab_size": 9}, "'sew' model, whose family"),
        ({"model_type": "resnet"}, "not supported.*dinov2"),
    ],
)
def test_a_config_alone_refuses_most_unfit_models(tmp_path, config, message):
    with pytest.raises(InputError, match=rf"features\.extra\.mine\.checkpoint.*{message}"):
        features_of(extra={"mine": {"checkpoint": configured(tmp_path, **config)}})


def test_a_setting_that_a_family_cannot_heed_is_refused(extract, tmp_path):
    sound = Stimulus(
        name="a", group="", audio=(write_media(tmp_path / "a.wav", tracks=[[0] * 99]),)
    )
    whisper = tiny_family("whisper", tmp_path / "whisper")
    for section, message in (
        (whisper | {"mode": "tribe"}, "no use for `mode`"),
        (whisper | {"window_s": 3.5}, "hears 3 s"),
        ({"checkpoint": "plain-audio", "layers": [0, 1]}, "no use for `layers`"),
        ({"checkpoint": "plain-audio", "input": "text"}, "reads audio, not text"),
    ):
        with pytest.raises(InputError, match=message):
            extract(section, sound)


@pytest.mark.parametrize(
    ("kind", "dtype"), [("hubert", torch.float32), ("whisper", torch.bfloat16)]
)
def test_only_whisper_hears_in_bfloat16_by_default(tmp_path, monkeypatch, kind, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    extractor = extractor_of(tiny_family(kind, tmp_path), Compute(device="cpu"), tmp_path)
    assert extractor.encoder.dtype == dtype


def test_the_word_rate_counts_words_where_they_end(extract, tmp_path):
    (table := tmp_path / "a.tsv").write_text(
        "word\tonset\tend\na\t0\t0.2\nb\t0.2\t0.5\nc\t1\t1.6\n"
    )
    values = extract({"checkpoint": "plain-text"}, Stimulus(name="", group="", transcript=table))
    assert values.ravel().tolist() == [4, 0, 0, 2]


def test_plain_sound_finds_a_tones_level_and_band(extract, tmp_path):
    time_s = np.arange(8000) / 16_000
    tones = [0 * time_s, *(0.4 * np.sin(2 * np.pi * hz * time_s) for hz in (1000, 4000))]
    path = write_media(tmp_path / "a.wav", tracks=[np.concatenate(tones)], rate=16_000)
    values = extract({"checkpoint": "plain-audio"}, Stimulus(name="", group="", audio=(path,)))[
        :, 0
    ]
    np.testing.assert_allclose(values[:, 0], [0, 0.4 / 2**0.5, 0.4 / 2**0.5], atol=1e-3)
    # 1, 4 and 8 kHz are 1,000, 2,146 and 2,840 mel, and the bands' centres divide the last by 33.
    assert (values[1:, 1:].argmax(axis=1) + 1).tolist() == [12, 25]


def test_plain_video_finds_brightness_and_motion_where_they_are(extract, tmp_path):
    frames = np.zeros((12, 64, 64, 3), np.uint8)
    frames[4:, :16, 48:] = 255  # the top right cell lights up as the second row starts
    path = write_media(tmp_path / "a.mkv", frames, np.arange(12) / 8, qp="0")
    values = extract({"checkpoint": "plain-video"}, Stimulus(name="", group="", video=(path,)))
    expected = np.zeros((3, 2, 4, 4))
    expected[1:, 0, 0, 3], expected[1, 1, 0, 3] = 1, 1 / 4
    np.testing.assert_allclose(values.reshape(expected.shape), expected, atol=0.01)


def test_the_same_checkpoint_keeps_its_sections_settings_and_shares_its_pass(section):
    early = {"layers": [0, 0.5]}
    extra = {
        "named": {"checkpoint": section["video"]["checkpoint"]} | early,
        "unnamed": {"input": "video"} | early,
        "longer": {"input": "video", "frames": 8},
        "plain": {"checkpoint": "plain-video"},
    }
    features = features_of(**section, extra=extra)
    assert features.extra["named"] == features.extra["unnamed"]
    assert [features.extra[name].size_px for name in extra] == [32, 32, 32, 256]
    assert features.one_pass("named", features.backbones) == ["video", "named", "unnamed"]
    assert Extraction(**features.portable()) == features


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"text": {"checkpoint": "plain-text"}}, "cannot name a further backbone"),
        ({"a+b": {"checkpoint": "plain-text"}}, "cannot name a further backbone"),
        ({"a": {"checkpont": "plain-text"}}, r"extra\.a\.checkpoint is missing"),
        ({"a": {"checkpoint": "plain_text"}}, "did you mean 'plain-text'"),
        ({"a": "plain-text"}, r"extra\.a\.checkpoint is missing"),
        ({"a": {"checkpoint": "plain-text", "layer": [0, 1]}}, "did you mean 'layers'"),
    ],
)
def test_a_faulty_entry_is_named(extra, message):
    with pytest.raises(InputError, match=message):
        features_of(extra=extra)


def test_the_laptop_preset_yields_to_explicit_settings():
    features = Extraction(preset="laptop", text={"checkpoint": "mine"}, video={"hz": 1})
    assert (features.text.checkpoint, features.video.hz, features.transcribe) == ("mine", 1, None)
    assert [Path(each.checkpoint).name for each in (features.video, features.listener)] == [
        "dinov2-small",
        "whisper-base",
    ]
