"""Ids and names that files give: too long for the store, or spelt in two ways."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError

PREFIX_LENGTH = limits.ID_LENGTH - 13  # leaves room for a tilde and twelve digits of a hash
SUMMARY = re.compile(
    r"((grand|overall|group|class) )?(totals?|sum|average|mean|median|avg|count)( score| marks?)?:?"
    r"|summe|gesamt(durchschnitt)?|mittelwert|totaux|moyenne( globale)?|promedio( general)?",
    re.IGNORECASE,
)


def shortened(name: str) -> str:
    """Returns the name, or its start and a hash of the whole, which keeps long names distinct."""
    if len(name) <= limits.ID_LENGTH:
        return name
    return f"{name[:PREFIX_LENGTH]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def is_summary(label: str) -> bool:
    """Whether it labels a row or a column of totals or averages."""
    return SUMMARY.fullmatch(label.strip(" *\xa0")) is not None


def odd_labels(labels: Sequence[str]) -> np.ndarray | None:
    """Which are unlike the usual address or numbered id. None if most labels are mere words."""
    shapes = [
        "@" if "@" in label else re.sub(r"[^\W\d]+", "a", re.sub(r"\w*\d\w*", "9", label))
        for label in labels
    ]
    ((usual, count),) = Counter(shapes).most_common(1)
    is_id = 2 * count > len(labels) and ("@" in usual or "9" in usual)
    return np.array(shapes) != usual if is_id else None


def _without_zero_decimals(name: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", name)


def check_float_ids(answered: Collection[str], listed: Collection[str]) -> None:
    """Raises if an answered item has no entry only because one side wrote 1 as 1.0."""
    unanswered = {
        _without_zero_decimals(item_id): item_id for item_id in set(listed).difference(answered)
    }
    for item_id in sorted(set(answered).difference(listed)):
        if other := unanswered.get(_without_zero_decimals(item_id)):
            raise TutorTraceError(
                f"The items have the id {other!r} where the answers have {item_id!r}. Ids are "
                "text, so these would be two items. Save both columns as text or as whole numbers."
            )


def comparison_key(name: str) -> str:
    """The same for names that differ in case, spacing, accent encoding, a final point or .0."""
    text = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return _without_zero_decimals(text).rstrip(".")


def lookalike_warnings(
    kind: str, names: Iterable[str], stored: Iterable[str] | None = None
) -> list[str]:
    """Compares the names with each other or, if those are given, with the `stored` ones."""
    known = dict.fromkeys(stored or ())
    first = {comparison_key(name): name for name in known}
    for name in dict.fromkeys(names):
        key = comparison_key(name)
        if key in first and name not in known:
            return [
                f"Warning: the {kind} {first[key]!a} and {name!a} look alike, and are kept "
                "apart. If they are one, spell them the same."
            ]
        if stored is None:
            first[key] = name
    return []
