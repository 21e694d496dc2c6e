"""What was spoken, out of the text of cues and table rows: each word once, and nothing else."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

BREAK = "\0"  # between phrases, while the whole transcript is one string
TAGS = re.compile(r"<rt>[^\0]*?</rt>|<[^<>\0]*>|\{[^{}\0]*\}")  # styles, <sil> and {LG}
UNSPOKEN = re.compile("[♪♫\u200b\u200e\u200f\u202a-\u202e\ufeff]")  # notes, and invisible marks
ASIDES = re.compile(  # [door slams], (laughs), *sighs*, and the brackets of Chinese and Japanese
    r"\[[^\[\]]*\]|\([^()]*\)|(?<![\w*])\*[^\W\d][^*\0]*\*(?![\w*])|\uff08[^\uff08]*?\uff09|【[^【]*?】"
)
LONGEST_SPLIT_ASIDE = 4  # in words; a longer one that spans several rows was read out
MARKERS = {"sp", "spn", "sil", "!sil", "pau", "sentence_start", "sentence_end"}
MARKERS |= {"br", "lg", "ls", "ns"}  # breath, laugh, lip smack and noise, without their braces
NEW_LINE = re.compile(r"<br\s*/?>")
NEW_SPEAKER = re.compile(r"(?<![^\s\0])(?:>>+|[–—-]+(?![\d-]))")
LABEL = re.compile(r"\s*([^\W\d][\w.'#&-]*(?: [\w.'#&-]+){0,2})\s*:(?![\d/])")
OPENINGS = {"listen", "look", "remember", "note", "warning", "question", "answer", "first", "ok"}
HIGHLIGHT = re.compile(r"<u>|<b>|<font|\\1?c&")
NEAR_S = 0.5  # a cue that starts within this of the last one's end may continue it
FLASH_S = 0.1  # nothing can be said in a shorter cue


class Phrase(NamedTuple):
    text: str
    onset_s: float
    end_s: float
    place: str  # where the file has it, for messages


def spoken(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Without tags, aligners' markers, descriptions of sounds, speakers' names or lone marks."""
    whole = BREAK.join(phrase.text.replace(BREAK, "") for phrase in phrases)
    whole = UNSPOKEN.sub("", TAGS.sub("", NEW_LINE.sub("\n", html.unescape(whole))))
    whole = NEW_SPEAKER.sub("\n", ASIDES.sub(_without_aside, whole))
    texts = [text.split("\n") for text in whole.split(BREAK)]
    speakers = _speakers(texts, whole)
    cleaned = []
    for phrase, lines in zip(phrases, texts, strict=False):
        kept = []
        for line in lines:
            label = LABEL.match(line)
            words = line[label.end() if label and label[1] in speakers else 0 :].split()
            kept.append(" ".join(w for w in words if w in "&%" or any(map(str.isalnum, w))))
        text = "\n".join(filter(None, kept))
        is_marker = text.lower() in MARKERS and not text.istitle()
        cleaned.append(phrase._replace(text="" if is_marker else text))
    return cleaned


def _without_aside(aside: re.Match[str]) -> str:
    breaks = aside[0].count(BREAK)
    if breaks and len(aside[0].replace(BREAK, " ").split()) > LONGEST_SPLIT_ASIDE:
        return aside[0]
    return BREAK * breaks or " "


def _speakers(texts: list[list[str]], whole: str) -> set[str]:
    """Which of the words before a colon at a line's start are names: `JOHN`, not `Listen`."""
    found: Counter[str] = Counter()
    for lines in texts:
        alone = len(" ".join(lines).split()) == 1  # in a word table, `Alice:` was read out
        labels = (label[1] for label in map(LABEL.match, lines) if label)
        found.update(label for label in labels if label.isupper() or not alone)
    ordinary = set(re.findall(r"\w+", whole))
    return {
        label
        for label, count in found.items()
        if label.lower() not in OPENINGS
        and not any(word[0].islower() for word in label.split())
        and label[0].isupper()
        and (label.isupper() or count > 2 or not ordinary >= set(label.lower().split()))
    }


def captions(cues: Sequence[Phrase]) -> list[Phrase]:
    """`spoken` for subtitles, in which a word may stay on the screen through several cues."""
    shown: list[Phrase] = []
    raw = ""
    for cue, clean in zip(cues, spoken(cues), strict=True):
        if shown and clean.text == shown[-1].text and cue.onset_s < shown[-1].end_s + NEAR_S:
            layered = shown[-1].onset_s <= cue.onset_s < shown[-1].end_s - FLASH_S
            if layered or (cue.text != raw and HIGHLIGHT.search(raw + cue.text)):
                clean = clean._replace(onset_s=shown.pop().onset_s)
        shown.append(clean)
        raw = cue.text
    return _unrolled(shown)


def _unrolled(cues: list[Phrase]) -> list[Phrase]:
    """Drop the words that each cue carries over. Outside rolling captions, people do repeat."""
    steps = []
    for before, cue in pairwise(cues):
        count, near = _carried(before.text, cue.text), cue.onset_s < before.end_s + NEAR_S
        steps.append((cue, count, near, 0 < count < len(cue.text.split())))
    proofs = [count for _, count, near, grown in steps if near and grown]
    rolling = sum(proofs) >= 3 and len(proofs) >= len(steps) / 5
    unrolled = cues[:1]
    for cue, count, near, grown in steps:
        flash = cue.end_s - cue.onset_s < FLASH_S
        repeated = (near or grown) if rolling else near and (flash or (grown and count > 3))
        unrolled.append(cue._replace(text=" ".join(cue.text.split()[count if repeated else 0 :])))
    return unrolled


def _carried(before: str, text: str) -> int:
    """How many words `text` begins with that `before` ends with; one only if it is a whole line."""
    earlier, words = before.split(), text.split()
    least = 1 if len(before.rpartition("\n")[2].split()) == 1 else 2
    counts = range(min(len(earlier), len(words)), least - 1, -1)
    return next((count for count in counts if earlier[-count:] == words[:count]), 0)
