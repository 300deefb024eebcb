"""An item's skills in one cell: between semicolons, or as a program printed its list."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Item
from tutortrace.serving.files.values.json_values import json_or_none
from tutortrace.serving.files.values.names import shortened

ELEMENT = r"""'([^']*+)'|"([^"]*+)"|(-?\d++(?:\.\d++)?+)"""
# As Python, numpy, R and PostgreSQL print them: ['a', 'b'], [4 17], c("a", "b"), {4,17}.
PRINTED_LIST = re.compile(rf"(?:c\(|[\[{{]|\((?=.*,))\s*+(?:(?:{ELEMENT})[\s,]*+)*+[\])}}]")
BARE_LIST = re.compile(r"[\[{][\w\s-]++(?:,[\w\s-]++)++[\]}]")


def skills_in(cell: str) -> list[Any]:
    names = json_or_none(cell) if cell.startswith("[") else None
    if names is None:
        if PRINTED_LIST.fullmatch(cell):
            names = ["".join(groups) for groups in re.findall(ELEMENT, cell)]
        else:
            names = cell[1:-1].split(",") if BARE_LIST.fullmatch(cell) else cell.split(";")
        names = list(dict.fromkeys(filter(None, map(str.strip, names))))
    return [shortened(name) if isinstance(name, str) else name for name in names]


def merge_unicode_variants(items: list[Item]) -> list[Item]:
    """A skill whose accents come both composed and apart, as macOS writes them, is one skill."""
    names = {name for item in items for name in item.skills or ()}
    composed = {name: unicodedata.normalize("NFC", name) for name in names}
    variants = {name: other for name, other in composed.items() if other != name and other in names}
    return [
        item.model_copy(update={"skills": list({variants.get(s, s): None for s in item.skills})})
        if item.skills and not variants.keys().isdisjoint(item.skills)
        else item
        for item in items
    ]


def refuse_joined_skills(items: Sequence[Item], source: str, keep: Sequence[str]) -> None:
    """Raises if a skill's name looks like a list that holds another skill."""
    names = dict.fromkeys(name for item in items for name in item.skills or ())
    for name in () if "skills" in keep else names:
        if len(pieces := re.split("[,|]|~~", name)) > 1 and any(p.strip() in names for p in pieces):
            raise TutorTraceError(
                f"{source}: the skill {name[:80]!r} may be several. Put ; between them, or give "
                "--keep 'skills' if it is one.",
                code="ambiguous_skills",
            )
