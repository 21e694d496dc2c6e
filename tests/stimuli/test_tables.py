"""Transcripts and events tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroworld.errors import InputError
from neuroworld.stimuli.events import event_columns, event_features, read_events, similar_labels
from neuroworld.stimuli.transcripts import read_words, transcript_file

ALGONAUTS = "text_per_tr\twords_per_tr\tonsets_per_tr\tdurations_per_tr\n\t[]\t[]\t[]\n"


def saved(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    return path


@pytest.mark.parametrize(
    "text",
    [
        "word\tonset\tduration\nIt's\t1\t0.5\nnull\t1.5\t0.75\n",
        "\ufeffMy film\r\n\r\nStart;End;Text\r\n1,5;2,25;null\r\n1;1,5;It's\r\n",
        ALGONAUTS + 'x\t"[""It\'s"", \'null\']"\t[1.0, 1.5]\t[0.5, 0.75]\n',
    ],
)
def test_word_tables(tmp_path, text):
    assert read_words(saved(tmp_path / "a.tsv", text)) == [("It's", 1, 1.5), ("null", 1.5, 2.25)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.SRT",
            "\ufeff1\r\n00:00:01,000 --> 00:00:02,500\r\n{\\an8}- <i>Café</i>\r\n-now!\r\n\r\n"
            "2\r\n00:00:03,000 --> 00:00:04,000\r\n[door slams] ♪\r\n"
            "3\r\n01:00:03,000 --> 01:00:04,000\r\nR&B 42",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE by us\n\nintro\n00:01.000 --> 00:02.500 align:start\n"
            "<v Ann>Café <00:02.000>now!\n\nNOTE more\n\n"
            "01:00:03.000 --> 01:00:04.000\nR&amp;B 42\n",
        ),
    ],
)
def test_a_subtitles_words_wait_for_the_end_of_their_cue(tmp_path, name, text):
    ends = [(word.text, word.end_s) for word in read_words(saved(tmp_path / name, text))]
    assert ends == [("Café", 2.5), ("now!", 2.5), ("R&B", 3604), ("42", 3604)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", ALGONAUTS + "x\t['a']\t[1 + len('a')]\t[1]\n", "line 3: .* plain lists"),
        ("a.tsv", ALGONAUTS + "x\t['a', 'b']\t[1]\t[1]\n", "line 3: .* one length"),
        ("a.tsv", "word\tonset\nhi\t1\n", "needs `word`, `onset` and either"),
        ("a.tsv", "word\tonset\tend\nhi\t2\t1\n", "line 2: 'hi' runs from 2 to 1"),
        ("a.tsv", "word\tonset\tend\nhi\tn/a\t1\n", "line 2: 'hi'"),
        ("a.srt", "1\n1 s --> 2 s\nhi\n", "line 2: .* not a cue's times"),
        ("a.srt", "just a script\n", "no cue times"),
    ],
)
def test_a_malformed_transcript_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_words(saved(tmp_path / name, text))


def test_pandas_tables_are_read_like_files(tmp_path):
    table = pd.DataFrame({"Word": ['"Hi,', None, "null"], "onset": [0.1, 1, 2], "duration": 1 / 3})
    words = read_words(table)
    assert words == [('"Hi,', 0.1, 0.1 + 1 / 3), ("null", 2, 2 + 1 / 3)]
    assert read_words(transcript_file(table, tmp_path)) == words
    events = read_events(pd.DataFrame({"onset": [0, 1], "duration": 0.5, "level": [3, np.nan]}))
    values = event_features(events, event_columns([events]), None).values
    assert values.ravel().tolist() == [3, 0, 0]


def test_numbers_labels_and_instants(tmp_path):
    first, second = (
        read_events(saved(tmp_path / "a.tsv", text))
        for text in (
            "onset\tduration\twho\tlevel\n0.25\t0.75\tBob\t4\n1.5\t0\tcut\tn/a\n",
            "onset\tduration\twho\n-1\t1.25\tAnn\n",
        )
    )
    columns = event_columns([first, second])
    assert columns == event_columns([second, first])
    assert columns == [("level", None), ("who", "Ann"), ("who", "Bob"), ("who", "cut")]
    features = event_features(first, columns, duration_s=2.5)
    assert not features.past_only
    assert features.values[:, 0].T.tolist() == [
        [2, 4, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [0.5, 1, 0, 0, 0],
        [0, 0, 0, 2, 0],
    ]
    assert event_features(second, columns, None).values.tolist() == [[[0, 0.5, 0, 0]]]


def labelled(*labels, header="kind"):
    """One label in each row of features."""
    onsets_s = np.arange(len(labels)) / 2
    return read_events(pd.DataFrame({"onset": onsets_s, "duration": 0.5, header: labels}))


def hits(events, columns):
    return [row.nonzero()[0].tolist() for row in event_features(events, columns, None).values[:, 0]]


def test_spellings_of_a_label_are_one_feature():
    first = labelled("Close-up", "café", "No", "scene 1", header="Shot type")
    second = labelled("close up", "CAFE.", "no", "Scene_1", "closeup", header="shot_type")
    columns = event_columns([first, second])
    assert columns == event_columns([second, first])
    assert len(columns) == 4
    assert hits(second, columns)[:4] == hits(first, columns)


def test_labels_that_differ_in_meaning_stay_apart():
    films = [labelled("a", "A", "CS+", "take 1-2", "-x"), labelled("CS-", "take 12", "x", "CS")]
    assert len(event_columns(films)) == 9


def test_a_stored_model_keeps_its_columns_and_takes_other_spellings(caplog):
    columns = [("kind", "Face"), ("kind", "House"), ("kind", "face")]
    assert hits(labelled("face", "Face", "house", "tree"), columns) == [[2], [0], [1], []]
    assert "knows no such 'kind' as tree" in caplog.text


def test_near_misses_between_films_are_named():
    (warning,) = similar_labels([labelled("colour", "Anna", "Annie"), labelled("color", "Anna")])
    assert "'color' and 'colour'" in warning and "ann" not in warning


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="5,000 labels in 'kind', past the limit of 4,096"):
        event_columns([labelled(*(f"x{number}" for number in range(5000)))])


def test_bare_events_count_as_themselves(tmp_path):
    events = read_events(saved(tmp_path / "a.tsv", "onset\tduration\n0.6\tn/a\n0.7\t0\n"))
    assert event_features(events, event_columns([events]), None).values.ravel().tolist() == [0, 4]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1\t1\t2\n2\t1\t3\n3\t1\t4o\n", "line 4: level is '4o'"),
        ("1\t-1\t2\n", "line 2: .* negative"),
        ("1.7e9\t1\t2\n", "past the limit of 24 hours"),
        ("-1.7e9\t1\t2\n", "past the limit of 24 hours"),
        ("1500\t40\t2\n", "runs to 1540.0 s, but its movie lasts 60.0 s"),
    ],
)
def test_malformed_events_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        events = read_events(saved(tmp_path / "a.tsv", "onset\tduration\tlevel\n" + rows))
        event_features(events, event_columns([events]), 60.0)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 70), st.integers(1, 30), st.integers(-9, 9)), min_size=1))
def test_events_equal_a_count_of_tenths(tmp_path_factory, rows):
    text = "".join(f"{onset / 10}\t{length / 10}\t{level}\n" for onset, length, level in rows)
    path = tmp_path_factory.getbasetemp() / "tenths.tsv"
    tenths = np.zeros(100)
    for onset, length, level in rows:
        tenths[onset : onset + length] += level
    events = read_events(saved(path, "onset\tduration\tlevel\n" + text))
    values = event_features(events, [("level", None)], 10.0).values.ravel()
    np.testing.assert_allclose(values, tenths.reshape(20, 5).mean(1), atol=1e-5)
