"""Timed words from what transcribers, aligners and subtitle editors write."""

import ast
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pysubs2
from praatio.utilities.textgrid_io import parseTextgridStr

from neuroworld.artefacts.features import ending_row, require_within_limits, table_row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import digest, write_text
from neuroworld.artefacts.user_table import numbers, read_text, read_user_table
from neuroworld.errors import InputError, listing, reading
from neuroworld.stimuli.probe import stimulus_duration_s
from neuroworld.stimuli.speech import Phrase, captions, spoken

ALGONAUTS = ("words_per_tr", "onsets_per_tr", "durations_per_tr")
HEADERS = {
    "word": ("word", "text", "label"),
    "onset": ("onset", "onset_s", "start", "start_s", "begin"),
    "duration": ("duration", "duration_s"),
    "end": ("end", "end_s", "offset", "offset_s"),
}
CLITICS = ("n't", "'s", "'ll", "'ve", "'re", "'m", "'d")  # which some aligners time apart
WHISPER_TSV = re.compile(r"start\tend\ttext(?:\n+\d+\t\d+\t[^\t\n]*)+\s*")
SLOWEST_WORD_S = 40.0  # Whisper can stretch a word to 30 s; in milliseconds a word takes hundreds
SLOW_WORD_S = 0.5  # allowed for each word of a last phrase that has no end
CLOCK = r"(?:(\d+):)?(\d{1,2}):(\d{2}(?:[.,]\d+)?)"
CUE_TIMES = re.compile(rf"\s*{CLOCK}\s*-->\s*{CLOCK}(?:\s.*)?")
LIKE_CUE_TIMES = re.compile(r".*-->|\s*\d+:\d\d:\d\d[.,]\d")
SRT_NUMBER = re.compile(r"\n[\ufeff ]*\d+\s*\Z")  # of the next cue
VTT_NAME = re.compile(r"\n[^\S\n]*\n.*\S.*\Z")  # of the next cue
VTT_BLOCK = re.compile(r"\n\s*\n(?:NOTE|STYLE|REGION|WEBVTT)(?:\s.*)?\Z", re.DOTALL)
SIGN_STYLE = re.compile(r"(?<![a-z])(?:sign|title|credit)s?(?![a-z])", re.IGNORECASE)
WORD_TIER = re.compile(r"(?<![a-z])(?:words?|ort)(?![a-z])", re.IGNORECASE)


class Word(NamedTuple):
    text: str
    onset_s: float
    end_s: float


def read_words(source: Path | pd.DataFrame) -> list[Word]:
    """The words in the order in which they end, so that none is read after a later one."""
    path = source if isinstance(source, Path) else Path("the table of words")
    match path.suffix.lower():
        case ".srt" | ".vtt":
            phrases = captions(list(_cues(path)))
        case ".ass" | ".ssa":
            phrases = captions(_substation(path))
        case ".textgrid":
            phrases = _in_seconds(_textgrid(path), path)
        case ".json":
            phrases = _in_seconds(_recognised(path), path)
        case _:
            phrases = _table(source, path)
    words: list[Word] = []
    for text, onset_s, end_s, place in (phrase for phrase in phrases if phrase.text):
        if not 0 <= onset_s <= end_s < math.inf:
            raise InputError(
                f"{path}, {place}: '{text}' runs from {onset_s:g} to {end_s:g} s. "
                "Give it an onset and a duration of 0 or more, in seconds, or remove it."
            )
        require_within_limits(path, end_s)
        if text.lower() in CLITICS and words and abs(onset_s - words[-1].end_s) < 0.1:
            stem = words.pop()
            text, onset_s = stem.text + text, stem.onset_s
        # Nothing says when a word inside a phrase ended, so all wait for the phrase's end.
        words += [Word(word, onset_s, end_s) for word in text.split()]
    return sorted(words, key=lambda word: word.end_s)


def word_content(stimulus: Stimulus) -> tuple[list[str], list[int], int] | None:
    """The words, the row of each and the number of rows; None with no transcript or no word."""
    if stimulus.transcript is None or not (words := read_words(stimulus.transcript)):
        return None
    rows = table_row_count(stimulus.transcript, words[-1].end_s, stimulus_duration_s(stimulus))
    ends_s = np.array([word.end_s for word in words])
    return [word.text for word in words], ending_row(ends_s).tolist(), rows


def transcript_file(table: pd.DataFrame, cache: Path) -> Path:
    """A pandas table of words as a file in the cache, which a stimulus can name."""
    path = cache / "words" / f"{digest(read_words(table))}.tsv"
    write_text(path, table.to_csv(sep="\t", index=any(table.index.names), lineterminator="\n"))
    return path


def _table(source: Path | pd.DataFrame, path: Path) -> list[Phrase]:
    """A table of words or phrases, or an Algonauts transcript."""
    if isinstance(source, Path) and WHISPER_TSV.fullmatch(text := read_text(source)):
        header, *rows = (line.split("\t") for line in text.split("\n") if line.strip())
        source = pd.DataFrame(rows, columns=header)  # Whisper leaves quotation marks unescaped
    table = read_user_table(source, name=str(path))
    if ALGONAUTS[0] in table:
        return spoken(list(_algonauts(table, path)))
    found = {key: next((n for n in names if n in table), None) for key, names in HEADERS.items()}
    word, onset, length = found["word"], found["onset"], found["duration"] or found["end"]
    if not (word and onset and length):
        raise InputError(
            f"{path} has the columns {listing(table.columns, 12)}. A transcript needs `word`, "
            "`onset` and either `duration` or `end`, unless it is named .srt, .vtt, .ass, .json or "
            ".TextGrid."
        )
    blank = table[word].str.lower().isin(["", "n/a"])
    if len(table) > 1 and blank.all():
        raise InputError(f"{path} has times, but no word in its column '{word}'. Fill it in.")
    table = table[~blank]
    if "type" in table and (is_word := table["type"].str.lower().isin(["word", "words"])).any():
        table = table[is_word]  # aligners list each word's phones too
    onsets_s = numbers(table, onset, path)
    ends_s = numbers(table, length, path) + (onsets_s if found["duration"] else 0.0)
    places = (f"line {line}" for line in table.index)
    phrases = list(map(Phrase, table[word], onsets_s.tolist(), ends_s.tolist(), places))
    like_whisper = (onset, length, word) == ("start", "end", "text") and not (ends_s % 1).any()
    return _in_seconds(phrases, path, like_whisper)


def _in_seconds(rows: list[Phrase], path: Path, like_whisper: bool = False) -> list[Phrase]:
    """What was spoken. Words that are too slow for seconds are milliseconds only from Whisper."""
    phrases = [phrase for phrase in spoken(rows) if phrase.text]
    pace_s = np.median([(p.end_s - p.onset_s) / len(p.text.split()) for p in phrases] or 0)
    if not pace_s > SLOWEST_WORD_S:
        return phrases
    if like_whisper:
        return [p._replace(onset_s=p.onset_s / 1000, end_s=p.end_s / 1000) for p in phrases]
    raise InputError(f"{path}: a typical word lasts {pace_s:g} s. Give the times in seconds.")


def _algonauts(table: pd.DataFrame, path: Path) -> Iterator[Phrase]:
    for line, *cells in table.reindex(columns=ALGONAUTS, fill_value="").itertuples():
        try:
            texts, onsets_s, durations_s = map(_literal_list, cells)
            for text, onset_s, duration_s in zip(texts, onsets_s, durations_s, strict=True):
                end_s = float(onset_s) + float(duration_s)
                yield Phrase(str(text), float(onset_s), end_s, f"line {line}")
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise InputError(
                f"{path}, line {line}: {', '.join(ALGONAUTS)} must be plain lists of one length, "
                "such as ['Hi'], [1.5] and [0.2]. Correct the row, or download the file again."
            ) from error


def _literal_list(cell: str) -> list:
    values = ast.literal_eval(cell or "[]")  # parses; never runs
    if not isinstance(values, list):
        raise TypeError(cell)
    return values


def _cues(path: Path) -> Iterator[Phrase]:
    """SRT or WebVTT. A cue runs to the next one, since blank lines occur inside cues too.

    pysubs2 would read WebVTT's notes and identifiers as speech, and pass over mistyped times.
    """
    lines = read_text(path).split("\n")
    lines = lines if any(lines[1::2]) else lines[::2]  # line ends that were converted twice
    is_vtt = "".join(lines[:9]).lstrip().startswith("WEBVTT")
    starts = [index for index, line in enumerate(lines) if LIKE_CUE_TIMES.match(line)]
    if not starts and not is_vtt:
        raise InputError(
            f"{path} has no cue times such as 00:00:01,000 --> 00:00:02,500. Add them, or name no "
            "transcript if nothing is said."
        )
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        times = CUE_TIMES.fullmatch(lines[start])
        if not times:
            raise InputError(
                f"{path}, line {start + 1}: '{lines[start]}' is not a cue's times. Write them "
                "like 00:00:01,000 --> 00:00:02,500."
            )
        parts = [float(part.replace(",", ".")) for part in times.groups("0")]
        onset_s, end_s = (np.reshape(parts, (2, 3)) @ [3600, 60, 1]).tolist()
        text = "\n".join(["", *lines[start + 1 : following]])
        if is_vtt:
            text = VTT_BLOCK.sub("", VTT_NAME.sub("", text) if following else text)
        elif following and any(lines[: starts[0]]):  # the cues are numbered
            text = SRT_NUMBER.sub("", text)
        yield Phrase(text, onset_s, end_s, f"line {start + 1}")


def _substation(path: Path) -> list[Phrase]:
    """ASS or SSA, without comments, drawings and the text of signs."""
    with reading(path, "ASS subtitle file"):
        events = pysubs2.SSAFile.from_string(read_text(path)).get_text_events()
    speech = [event for event in sorted(events) if not SIGN_STYLE.search(event.style)]
    texts = (re.sub(r"\\[Nn]", "\n", event.text).replace(r"\h", " ") for event in speech)
    return [
        Phrase(text, event.start / 1000, event.end / 1000, "a cue")
        for text, event in zip(texts, speech, strict=True)
    ]


def _textgrid(path: Path) -> list[Phrase]:
    """The tiers of words, one for each speaker; or else the only tier that is not of phones."""
    with reading(path, "TextGrid in Praat's long or short text format"):
        every = parseTextgridStr(read_text(path))["tiers"]
    tiers = [t for t in every if t["class"] == "IntervalTier" and "phon" not in t["name"].lower()]
    named = [tier for tier in tiers if WORD_TIER.search(tier["name"])]
    if not named and len(tiers) != 1:
        raise InputError(
            f"{path} has the tiers {listing(tier['name'] for tier in every)}. Name those that "
            "hold the words `words`, or like `Ann - words`."
        )
    return [
        Phrase(text, float(onset_s), float(end_s), f"tier '{tier['name']}'")
        for tier in named or tiers
        for onset_s, end_s, text in tier["entries"]
    ]


def _recognised(path: Path) -> list[Phrase]:
    """The JSON of Whisper, WhisperX, whisper.cpp, transformers' pipeline or Gentle."""
    with reading(path, "JSON transcript with `segments` or `words`"):
        document = json.loads(read_text(path))
        if isinstance(document, dict):
            keys = ("words", "segments", "chunks", "transcription")
            found = [document[key] for key in keys if document.get(key) is not None]
            if not found:
                raise InputError(f"{path} has no `segments` or `words`, as Whisper writes them.")
            document = next(filter(None, found), [])
        return _filled([word for entry in document for word in _entry(entry)], 0.0, math.nan)


def _entry(entry: dict[str, Any]) -> list[Phrase]:
    """A segment's words, or else the segment or word itself. Times that it lacks are NaN."""
    times = entry.get("timestamp") or (entry.get("start"), entry.get("end"))
    if "offsets" in entry:
        times = entry["offsets"]["from"] / 1000, entry["offsets"]["to"] / 1000
    onset_s, end_s = (math.nan if time is None else float(time) for time in times)
    if entry.get("words"):
        return _filled([_entry(word)[0] for word in entry["words"]], onset_s, end_s)
    return [Phrase(entry["word" if "word" in entry else "text"], onset_s, end_s, "an entry")]


def _filled(words: list[Phrase], first_s: float, last_s: float) -> list[Phrase]:
    """A word that the aligner could not place, such as a number, fills the gap that it lies in."""
    table = pd.DataFrame(words, columns=Phrase._fields).astype({"onset_s": float, "end_s": float})
    next_s = table["onset_s"].shift(-1).bfill().fillna(last_s)
    if table["onset_s"].notna().any() or not math.isnan(last_s):
        table["onset_s"] = table["onset_s"].fillna(table["end_s"].ffill()).fillna(first_s)
    guessed_s = table["onset_s"] + SLOW_WORD_S * table["text"].map(str.split).map(len)
    table["end_s"] = table["end_s"].fillna(np.maximum(next_s, table["onset_s"])).fillna(guessed_s)
    return list(map(Phrase._make, table.itertuples(index=False)))
