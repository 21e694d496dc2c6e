"""Every spoken word counts once, and nothing else counts, in each format."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from neuroworld.errors import InputError
from neuroworld.stimuli.transcripts import read_words

LINES = ["the ferry leaves at noon", "bring lunch", "no", "no", "mind the wet steps", "1984"]
WORDS = " ".join(LINES).split()


def read(path, text, encoding="utf-8"):
    path.write_text(text, encoding=encoding, newline="")
    return read_words(path)


def said(words):
    return [word.text for word in words]


def srt(cues):
    """From (start, end, text), all within a minute."""
    return "".join(
        f"{number}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )


def timed(texts):
    return [(2 * index, 2 * index + 2, text) for index, text in enumerate(texts)]


def youtube(lines):
    for start, end, line in timed(lines):
        first, *rest = line.split()
        tagged = first + "".join(f"<00:00:{start:06.3f}><c> {word}</c>" for word in rest)
        yield start, end - 0.01, f"{lines[start // 2 - 1] if start else ' '}\n{tagged}"
        yield end - 0.01, end, f"{line}\n "


def roll_up(lines, rows=3):
    return timed("\n".join(lines[max(i + 1 - rows, 0) : i + 1]) for i in range(len(lines)))


def word_by_word(lines, show):
    for start, _, line in timed(lines):
        for index in range(count := len(words := line.split())):
            yield start + index / count, start + (index + 1) / count, show(words, index)


def painted(lines):
    return word_by_word(lines, lambda words, i: " ".join(words[: i + 1]))


def highlighted(lines):
    return word_by_word(lines, lambda w, i: " ".join([*w[:i], f"<u>{w[i]}</u>", *w[i + 1 :]]))


@pytest.mark.parametrize("style", [timed, youtube, roll_up, painted, highlighted])
@pytest.mark.parametrize(("name", "head"), [("a.srt", ""), ("a.vtt", "WEBVTT\nKind: captions\n\n")])
def test_captions_that_stay_on_the_screen_count_once(tmp_path, style, name, head):
    words = read(tmp_path / name, head + srt(style(LINES)))
    assert said(words) == WORDS
    line_starts_s = [start for start, _, line in timed(LINES) for _ in line.split()]
    assert all(0 < word.end_s - s <= 2 for word, s in zip(words, line_starts_s, strict=True))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.lists(st.sampled_from("abcdefgh"), min_size=2, max_size=5), min_size=3, max_size=9)
)
def test_youtube_captions_give_back_their_script(tmp_path_factory, script):
    lines = [" ".join(words) for words in script]
    words = read(tmp_path_factory.getbasetemp() / "a.vtt", "WEBVTT\n\n" + srt(youtube(lines)))
    assert said(words) == " ".join(lines).split()


def test_people_may_repeat_themselves(tmp_path):
    lines = ["Run!", "Run!", "Run! Now!", "I know", "I know you", "Go home.", "Go home.", "So"]
    lines += [f"line {number}" for number in range(9)]
    assert said(read(tmp_path / "a.srt", srt(timed(lines)))) == " ".join(lines).split()


@pytest.mark.parametrize("head", ["", "WEBVTT\n\n"], ids=["srt", "vtt"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("\n", end) for end in ("\r\n", "\r", "\r\r\n", " \n")),
        ("\n\n", "\n\n\n\n"),
        ("000\n", "000\n\n"),
        ("ferry ", "ferry\n\n"),
    ],
)
def test_blank_lines_and_line_ends_change_nothing(tmp_path, head, old, new):
    text = (head + srt(timed(LINES))).replace(old, new)
    assert said(read(tmp_path / ("a.vtt" if head else "a.srt"), text)) == WORDS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_subtitles_from_notepad(tmp_path, encoding):
    text = srt(timed(["Grüße, café"]))
    assert said(read(tmp_path / "a.srt", text, encoding)) == ["Grüße,", "café"]


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("JOHN: Hello\n- MAN 2 (shouting): Stop", "Hello Stop"),
        ("&gt;&gt; DR. SMITH:\nHello -Yes", "Hello Yes"),
        ("[SPEAKER_00]: Hello", "Hello"),
        ("Jane Doe: Hello\nSpeaker 1: Yes", "Hello Yes"),
        ("(door\nslams) Hello *sighs* [MUSIC] ♪la♪", "Hello la"),
        ("<ruby>漢<rt>kan</rt></ruby> &lrm;R&amp;B<br>& co", "漢 R&B & co"),
        ("He said: run", None),
        ("Listen: at 10:30, -5 degrees", None),
        ("Careful: be careful", None),
        ("f*** this s***", None),
    ],
)
def test_only_speech_is_kept(tmp_path, cue, expected):
    assert said(read(tmp_path / "a.srt", srt(timed([cue])))) == (expected or cue).split()


def test_markers_in_a_word_table_are_not_words():
    kept = ["Alice:", "(which", "was", "very", "likely", "true)", "Pau"]
    marks = ["<sil>", "<unk>", "{LG}", "sp", "SIL", "spn", "[Music]", "(laughs)", "#", "JOHN:"]
    rows = [*marks, *kept, "[", "door", "slams]", "(upbeat", "music)"]
    table = pd.DataFrame({"word": rows, "onset": range(len(rows)), "duration": 0.5})
    assert said(read_words(table)) == kept


def test_a_word_that_an_aligner_split_counts_once():
    table = pd.DataFrame({"word": ["I", "did", "n't"], "onset": [0, 1, 2], "duration": 1})
    assert read_words(table) == [("I", 0, 1), ("didn't", 1, 3)]


TIMED = [{"word": " It", "start": 1, "end": 1.5}, {"word": " was", "start": 1.5, "end": 2.5}]


@pytest.mark.parametrize(
    ("document", "ends_s"),
    [
        ({"segments": [{"start": 1, "end": 3, "text": " It was"}]}, [3, 3]),
        ({"segments": [{"start": 1, "end": 3, "text": " It was", "words": TIMED}]}, [1.5, 2.5]),
        ({"segments": [{"start": 1, "end": 3, "words": [TIMED[0], {"word": "was"}]}]}, [1.5, 3]),
        ({"segments": [{"start": 0, "end": 3, "words": [{"word": "It"}, TIMED[1]]}]}, [1.5, 2.5]),
        ({"text": "It was", "words": TIMED}, [1.5, 2.5]),
        ({"chunks": [{"text": " It was", "timestamp": [1, None]}]}, [2, 2]),
        ({"transcription": [{"text": " It was", "offsets": {"from": 0, "to": 2500}}]}, [2.5, 2.5]),
    ],
    ids=["whisper", "by word", "whisperx last", "whisperx first", "api", "transformers", "cpp"],
)
def test_json_from_speech_recognisers(tmp_path, document, ends_s):
    words = read(tmp_path / "a.json", json.dumps(document))
    assert (said(words), [word.end_s for word in words]) == (["It", "was"], ends_s)


@pytest.mark.parametrize(
    "text",
    [
        'start\tend\ttext\n1000\t2000\t"Hi\n2000\t4000\tthere"\n',
        'start,end,text\n1000,2000,"""Hi"\n2000,4000,"there"""\n',
        'start\tend\ttext\n1\t2\t"Hi\n2\t4\tthere"\n',
        'Begin,End,Label,Type\n1,2,"""Hi",words\n2,4,"there""",words\n1,1.5,HH,phones\n',
    ],
    ids=["whisper", "cpp", "whole seconds", "montreal"],
)
def test_tables_from_recognisers_and_aligners(tmp_path, text):
    assert read(tmp_path / "a.tsv", text) == [('"Hi', 1, 2), ('there"', 2, 4)]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrid_gives_the_words_of_all_speakers(tmp_path, form, encoding):
    grid, path = textgrid.Textgrid(), tmp_path / "a.TextGrid"
    for name, entries in {
        "Ann - words": [(0, 1, "sp"), (1, 2, "café"), (4, 5, "too")],
        "Ann - phones": [(1, 1.5, "K")],
        "Bob - words": [(2.5, 3, "me")],
        "notes": [(0, 5, "noisy")],
    }.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 6))
    grid.save(str(path), form, includeBlankSpaces=True)
    text = path.read_text("utf-8")
    assert read(path, text, encoding) == [("café", 1, 2), ("me", 2.5, 3), ("too", 4, 5)]
    with pytest.raises(InputError, match=r"has the tiers Ann, Ann - phones, Bob, notes\. Name"):
        read(path, text.replace(" - words", ""))


def test_ass_gives_dialogue_alone(tmp_path):
    text = r"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:05.00,0:00:06.00,Subtitle,,0,0,0,,{\k20}Go{\k30}ing\hhome
Dialogue: 0,0:00:01.00,0:00:02.50,Default,Ann,0,0,0,,{\i1}Well,{\i0} no\Nthanks
Dialogue: 1,0:00:01.00,0:00:02.50,Default,Ann,0,0,0,,{\blur2}Well, no\Nthanks
Comment: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,check this
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{\p1}m 0 0 l 9 9{\p0}
Dialogue: 0,0:00:03.00,0:00:04.00,Signs,,0,0,0,,EXIT
"""
    ends = [(word.text, word.end_s) for word in read(tmp_path / "a.ass", text)]
    assert ends == [("Well,", 2.5), ("no", 2.5), ("thanks", 2.5), ("Going", 6), ("home", 6)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "word\tonset\tduration\nhi\t1000\t300\n", "a typical word lasts 300 s"),
        ("a.tsv", "word\tonset\tduration\nhi\t1.7e9\t0.3\n", "past the limit of 24 hours"),
        ("a.srt", srt(timed("ab")).replace("02.000 -->", "02.000 ->"), "line 6: .* not a cue's"),
        ("a.json", '[{"word": "hi", "start": 0, "end": 300}]', "word lasts 300 s"),
        ("a.json", '{"text": "hi"}', "has no `segments` or `words`"),
        ("a.json", '{"words": [{"word": "hi"}]}', "'hi' runs from nan"),
        ("a.json", '{"segments": [', "not a readable JSON transcript"),
        ("a.TextGrid", "hi", "not a readable TextGrid"),
        ("a.srt", "", "no cue times"),
        ("a.tsv", "word\tonset\tend\n\t1\t2\n\t2\t3\n", "no word in its column"),
        ("a.ass", "hi", "not a readable ASS"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name, text)


def test_a_recogniser_that_heard_nothing(tmp_path):
    assert read(tmp_path / "a.json", '{"text": "", "segments": []}') == []
    assert read(tmp_path / "a.tsv", "start\tend\ttext\n") == []
    assert read(tmp_path / "a.vtt", "WEBVTT\n\n") == []
