"""The three backbones against plain transformers calls, and the arrow of time."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from benchmarks import stock
from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import Batches, attend, layer_groups
from neuroworld.stimuli.media import waveform
from neuroworld.stimuli.settings import Extraction
from tests.stimuli.movies import noise_movie, write_media
from tests.stimuli.tiny import SENTENCE


def encoder(tiny, modality, precision="float32", batch=None, **changes):
    settings = getattr(tiny, modality).model_copy(update=changes)
    compute = Compute(device="cpu", precision=precision, extraction_batch=batch)
    module = import_module(f"neuroworld.stimuli.{modality}")
    return module.Encoder(Path(settings.checkpoint), settings, compute)


def played(path, transcript=None):
    return Stimulus(name="a", group="a", video=(path,), audio=(path,), transcript=transcript)


def spoken(path, words):
    """Word i ends with row i."""
    rows = [f"{word}\t{i / 2 + 0.1}\t0.4\n" for i, word in enumerate(words)]
    path.write_text("word\tonset\tduration\n" + "".join(rows), encoding="utf-8")
    return Stimulus(name="a", group="a", transcript=path)


def recorded(path, sound):
    return Stimulus(name="a", group="a", audio=(write_media(path, tracks=[sound], rate=16_000),))


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    return noise_movie(tmp_path_factory.mktemp("movie") / "a.mkv")


def test_video_equals_transformers(tiny, movie):
    model = stock.stock_model(tiny.video.checkpoint, torch.float32, crop_size=32)
    clips = (stock.fetch_clip(movie, row / 2, 4, 1.0, 32) for row in range(1, 9))
    expected = [stock.clip_features(model, clip) for clip in clips]
    np.testing.assert_allclose(encoder(tiny, "video")(played(movie)).values, expected, atol=1e-3)


def test_audio_equals_transformers_on_each_window_alone(tiny, movie):
    model, sound = stock.stock_model(tiny.audio.checkpoint, torch.float32), waveform([movie])
    expected = [stock.window_features(model, sound, row / 2, 2.0) for row in range(1, 9)]
    ours = encoder(tiny, "audio", window_s=2.0)(played(movie))
    np.testing.assert_allclose(ours.values, expected, atol=1e-3)


def test_text_equals_one_pass_per_word_and_pools_only_its_own_tokens(tiny, tmp_path):
    words = [*SENTENCE.split()[:10], "monkeys", "Größe", "42", "naked."]
    tokenizer = AutoTokenizer.from_pretrained(tiny.text.checkpoint)
    assert len(tokenizer(" monkeys")["input_ids"]) == 1
    model = stock.stock_model(tiny.text.checkpoint, torch.float32)
    # With four words of context, the passes start at words 0, 4 and 8.
    contexts = [words[max(i // 4 - 1, 0) * 4 : i + 1] for i in range(len(words))]
    expected = [stock.word_features(model, tokenizer, context) for context in contexts]
    ours = encoder(tiny, "text", context_words=4)(spoken(tmp_path / "a.tsv", words))
    np.testing.assert_allclose(ours.values, expected, atol=1e-3)


def test_a_word_is_placed_when_it_has_ended(tiny, tmp_path, movie):
    table = tmp_path / "a.tsv"
    table.write_text("word\tonset\tend\nfox\t0.1\t1.0\ndog\t1.1\t2.01\n")
    values = encoder(tiny, "text")(played(movie, table)).values
    assert values.any(axis=(1, 2)).tolist() == [0, 1, 0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize("modality", ["video", "audio", "text"])
def test_the_future_changes_no_earlier_feature(tiny, tmp_path, modality):
    encode, values = encoder(tiny, modality), []
    for seed, ending in enumerate((["fox"] * 4, ["dog"] * 4)):
        words = spoken(tmp_path / f"{seed}.tsv", SENTENCE.split()[:4] + ending).transcript
        features = encode(played(noise_movie(tmp_path / f"{seed}.mkv", 4, seed, 2), words))
        assert features.past_only
        values.append(features.values)
    assert (values[0] != values[1]).any(axis=(1, 2)).tolist() == [False] * 4 + [True] * 4


def test_tribe_audio_hears_the_future_and_says_so(tiny, tmp_path):
    encode = encoder(tiny, "audio", mode="tribe")
    first, second = (encode(played(noise_movie(tmp_path / f"{s}.mkv", 4, s, 2))) for s in (0, 1))
    assert not first.past_only
    assert first.values.shape == (8, 2, 32)
    assert abs(first.values[0] - second.values[0]).max() > 0.01


def test_tribe_audio_keeps_every_row_across_chunks(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("neuroworld.stimuli.audio.TRIBE_CHUNK_ROWS", 4)
    encode, sound = encoder(tiny, "audio", mode="tribe"), np.random.default_rng(0).random(72_000)
    whole = encode(recorded(tmp_path / "a.wav", sound)).values
    last = encode(recorded(tmp_path / "b.wav", sound[32_000:])).values
    assert len(whole) == 9
    np.testing.assert_allclose(whole[4:], last, atol=1e-4)


@pytest.mark.parametrize("modality", ["video", "audio"])
def test_batch_size_and_precision_change_only_rounding(tiny, movie, modality):
    alone = encoder(tiny, modality, batch=1)(played(movie)).values
    np.testing.assert_allclose(
        encoder(tiny, modality, batch=5)(played(movie)).values, alone, atol=1e-3
    )
    rounded = encoder(tiny, modality, "bfloat16")(played(movie)).values
    assert stock.least_cosine(rounded, alone) > 0.99


def test_chunked_attention_equals_the_fused_kernel(monkeypatch):
    monkeypatch.setattr("neuroworld.stimuli.backbone.QUERY_CHUNK", 5)
    monkeypatch.setattr("neuroworld.stimuli.backbone.CHUNK_SCORES", 240)
    inputs = torch.randn(3, 2, 3, 12, 12, generator=torch.Generator().manual_seed(0)).bfloat16()
    torch.testing.assert_close(attend(*inputs).float(), attend(*inputs.float()), atol=0.08, rtol=0)


def test_audio_keeps_loudness_forgets_the_far_past_and_survives_silence(tiny, tmp_path):
    encode = encoder(tiny, "audio", normalise_s=2.0)
    sound = np.random.default_rng(0).uniform(-0.05, 0.05, 96_000)
    louder = np.concatenate([sound[:32_000], 10 * sound[32_000:48_000], sound[48_000:]])
    quiet, loud, silent = (
        encode(recorded(tmp_path / f"{i}.wav", s)).values
        for i, s in enumerate((sound, louder, 0 * sound))
    )
    assert abs(loud[5] - quiet[5]).max() > 0.1  # this window differs by its gain alone
    np.testing.assert_allclose(loud[10:], quiet[10:], atol=1e-4)
    assert np.isfinite(silent).all()


def test_layer_groups_are_tribes():
    assert layer_groups((0.5, 0.75, 1), 40) == [range(20, 30), range(30, 41)]
    assert layer_groups((0.5, 0.75, 1), 28) == [range(14, 21), range(21, 29)]
    with pytest.raises(InputError, match="leaves a group empty"):
        layer_groups((0.5, 0.6, 1), 4)


def test_a_full_gpu_halves_the_batch():
    def network(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return 2 * batch

    room, inputs = 3, torch.arange(20.0)[:, None]
    batches = Batches(network, torch.device("cpu"), 8, tokens=1)
    assert torch.equal(batches(inputs, 20, ""), 2 * inputs)
    assert batches.size == 2
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        batches(inputs, 20, "")


def test_the_fast_preset_yields_to_explicit_settings():
    video = Extraction(preset="fast", video={"frames": 8}).video
    assert (video.frames, video.hz, video.window_s) == (8, 1.0, 4.0)
