"""A question's text as character n-grams, which need no tokeniser and so suit any script."""

import html
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SIZES = 3, 4, 5
WIDE_SIZES = 1, 2  # also these where a character is a word or a syllable, as in Chinese
FIRST_WIDE = 0x2E80
END_LENGTH = 400  # characters at each end that stand for a long text
_MIXER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)

# Only these are markup, so that List<String> is text.
_ELEMENTS = (
    "a|b|big|blockquote|br|center|code|div|em|figcaption|figure|font|h[1-6]|hr|i|img|li|mark|o:p|ol|"
    "p|pre|s|small|span|strong|sub|sup|table|tbody|td|th|thead|tr|tt|u|ul"
)
_ATTRIBUTE = r"""\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+)"""
TAG = re.compile(rf"</?({_ELEMENTS})((?:{_ATTRIBUTE})*)\s*/?>", re.I)
_NO_CHARACTER = re.compile(r"&#\d{8,};?")  # `html.unescape` raises for a long enough number
_SOURCE = re.compile(r"""\bsrc=["']?([^\s"']+)""", re.I)
_MATHS = re.compile(r"\$\$|\\[()\[\]]")
_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # 1 1/2 is not 11/2


class Ngrams(NamedTuple):
    """The distinct n-grams of some texts, ordered by text and then by hash."""

    text: np.ndarray  # the place of its text
    hash: np.ndarray  # 32 bits
    times: np.ndarray


def plain(text: str) -> str:
    """Returns the text without markup and case. Powers, indices and pictures' names stay."""

    def meaning(tag: re.Match[str]) -> str:
        if source := _SOURCE.search(tag[2]):
            return f" {source[1]} "
        return {"<sup>": "^", "<sub>": "_"}.get(tag[0].lower(), " ")

    text = _MATHS.sub(" ", html.unescape(_NO_CHARACTER.sub(" ", TAG.sub(meaning, text))))
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def wording(plain_text: str) -> str:
    """Removes the spacing, in which two copies of a question may differ."""
    return _SPACE.sub("", plain_text)


def ngrams(plain_texts: Sequence[str]) -> Ngrams:
    """Every digit counts as 0, since a template's questions differ in their numbers.

    Only the shortest n-grams also count with their own digits, so that a true copy comes first.
    """
    padded = [
        f" {t if len(t) <= 2 * END_LENGTH else f'{t[:END_LENGTH]} {t[-END_LENGTH:]}'} " if t else ""
        for t in plain_texts
    ]
    written = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.uint64)
    masked = np.where((written >= ord("0")) & (written <= ord("9")), np.uint64(ord("0")), written)
    text = np.repeat(np.arange(len(padded), dtype=np.uint64), [len(t) for t in padded])
    keys = []
    masked_hash = exact_hash = np.ones(len(text), np.uint64)
    is_wide = np.ones(len(text), bool)
    for size in range(1, max(SIZES) + 1):
        count = max(len(text) - size + 1, 0)
        masked_hash = (masked_hash[:count] + masked[size - 1 :]) * _MIXER
        is_valid = text[:count] == text[size - 1 :]
        if size in WIDE_SIZES:
            is_valid &= (is_wide := is_wide[:count] & (written[size - 1 :] >= FIRST_WIDE))
        keys.append(text[:count][is_valid] << _HALF | masked_hash[is_valid] >> _HALF)
        if size <= SIZES[0]:
            exact_hash = (exact_hash[:count] + written[size - 1 :]) * _MIXER
            numeric = is_valid & (exact_hash != masked_hash)
            keys.append(text[:count][numeric] << _HALF | exact_hash[numeric] >> _HALF)
    distinct, times = np.unique(np.concatenate(keys), return_counts=True)
    return Ngrams((distinct >> _HALF).astype(np.int64), distinct.astype(np.uint32), times)
