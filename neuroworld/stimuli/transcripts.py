"""Timed words from a word table, an Algonauts transcript, or SRT or WebVTT subtitles."""

import ast
import html
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroworld.artefacts.features import ending_row, table_row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import atomic, digest
from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.errors import InputError
from neuroworld.stimuli.probe import stimulus_duration_s

ALGONAUTS = ("words_per_tr", "onsets_per_tr", "durations_per_tr")
HEADERS = {
    "word": ("word", "text"),
    "onset": ("onset", "onset_s", "start", "start_s"),
    "duration": ("duration", "duration_s"),
    "end": ("end", "end_s", "offset", "offset_s"),
}
CLOCK = r"(?:(\d+):)?(\d{1,2}):(\d{2}(?:[.,]\d+)?)"
CUE_TIMES = re.compile(rf"\s*{CLOCK}\s*-->\s*{CLOCK}(?:\s.*)?")
CUE_END = re.compile(r"\n[ \t]*\n|\n\d+\n\Z")  # a blank line, or else the next cue's number
NOT_SPEECH = re.compile(r"<[^>]*>|\{\\[^}]*\}|\[[^\]]*\]")  # tags, styles, [door slams]


class Word(NamedTuple):
    text: str
    onset_s: float
    end_s: float


def read_words(source: Path | pd.DataFrame) -> list[Word]:
    """The words in the order in which they end, so that none is read after a later one."""
    path = source if isinstance(source, Path) else Path("the table of words")
    if path.suffix.lower() in (".srt", ".vtt"):
        phrases = _subtitles(path)
    else:
        table = read_user_table(source, name=str(path))
        phrases = _algonauts(table, path) if ALGONAUTS[0] in table else _word_table(table, path)
    words = []
    for line, (text, onset_s, end_s) in phrases:
        if not 0 <= onset_s <= end_s < math.inf:
            raise InputError(
                f"{path}, line {line}: '{text.strip()}' runs from {onset_s:g} to {end_s:g} s. "
                "Give it an onset and a duration of 0 or more, in seconds, or remove it."
            )
        # Nothing says when a word inside a phrase ended, so all wait for the phrase's end.
        words += [Word(word, onset_s, end_s) for word in text.split()]
    return sorted(words, key=lambda word: word.end_s)


def write_words(path: Path, words: list[Word]) -> None:
    table = pd.DataFrame(words, columns=["word", "onset", "end"])
    with atomic(path) as scratch:
        table.to_csv(scratch, sep="\t", index=False)


def transcript_file(table: pd.DataFrame, cache: Path) -> Path:
    """A pandas table of words as a file in the cache, which a stimulus can name."""
    words = read_words(table)
    path = cache / "words" / f"{digest(words)}.tsv"
    write_words(path, words)
    return path


def word_content(stimulus: Stimulus) -> tuple[list[str], list[int], int] | None:
    """The words, the row of each and the number of rows; None with no transcript or no word."""
    if stimulus.transcript is None or not (words := read_words(stimulus.transcript)):
        return None
    rows = table_row_count(stimulus.transcript, words[-1].end_s, stimulus_duration_s(stimulus))
    ends_s = np.array([word.end_s for word in words])
    return [word.text for word in words], ending_row(ends_s).tolist(), rows


def _word_table(table: pd.DataFrame, path: Path) -> Iterator[tuple[int, Word]]:
    found = {key: next((n for n in names if n in table), None) for key, names in HEADERS.items()}
    word, onset, length = found["word"], found["onset"], found["duration"] or found["end"]
    if not (word and onset and length):
        raise InputError(
            f"{path} has the columns {', '.join(table.columns[:12])}. A transcript needs `word`, "
            "`onset` and either `duration` or `end`; subtitles must be named .srt or .vtt."
        )
    table = table[~table[word].str.lower().isin(["", "n/a"])]
    onsets_s = numbers(table, onset, path)
    ends_s = numbers(table, length, path) + (onsets_s if found["duration"] else 0.0)
    return zip(table.index, map(Word, table[word], onsets_s.tolist(), ends_s.tolist()), strict=True)


def _algonauts(table: pd.DataFrame, path: Path) -> Iterator[tuple[int, Word]]:
    for line, *cells in table.reindex(columns=ALGONAUTS, fill_value="").itertuples():
        try:
            texts, onsets_s, durations_s = map(_literal_list, cells)
            for text, onset_s, duration_s in zip(texts, onsets_s, durations_s, strict=True):
                yield line, Word(str(text), float(onset_s), float(onset_s) + float(duration_s))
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


def _subtitles(path: Path) -> Iterator[tuple[int, Word]]:
    try:
        lines = [*path.read_text(encoding="utf-8-sig").split("\n"), ""]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} cannot be read as UTF-8 text ({error}). Check the path and the encoding."
        ) from error
    starts = [index for index, line in enumerate(lines) if "-->" in line]
    if not starts and not lines[0].startswith("WEBVTT"):
        raise InputError(
            f"{path} has no cue times such as 00:00:01,000 --> 00:00:02,500. Add them."
        )
    for start, following in zip(starts, [*starts[1:], len(lines)], strict=False):
        times = CUE_TIMES.fullmatch(lines[start])
        if not times:
            raise InputError(
                f"{path}, line {start + 1}: '{lines[start]}' is not a cue's times. Write them "
                "like 00:00:01,000 --> 00:00:02,500."
            )
        parts = [float(part.replace(",", ".")) for part in times.groups("0")]
        onset_s, end_s = np.reshape(parts, (2, 3)) @ [3600, 60, 1]
        cue = CUE_END.split("\n".join([*lines[start:following], ""]))[0].partition("\n")[2]
        spoken = html.unescape(NOT_SPEECH.sub("", cue)).split()
        text = " ".join(word.lstrip("-") for word in spoken if any(map(str.isalnum, word)))
        yield start + 1, Word(text, float(onset_s), float(end_s))
