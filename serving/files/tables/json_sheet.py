"""JSON as a table: an object on each line, or one array of objects."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.containers import File
from tutortrace.serving.files.tables.sheet import COLUMNS, Record, Sheet
from tutortrace.serving.files.tables.typed_sheets import as_text
from tutortrace.serving.files.values.cells import guarded
from tutortrace.serving.files.values.json_values import TooDeepError, json_or_none, parse_json


class JsonSheet(Sheet):
    MALFORMED = "the line is not a JSON object"

    def __init__(self, path: File, encoding: str, known: Collection[str]) -> None:
        self.path, self.encoding, self._known = path, encoding, known
        self._document = self._read_document()
        if self._document is not None:
            self.LINE, self.MALFORMED = "entry", "the entry is not a JSON object"
        names: dict[str, None] = {}
        objects: dict[str, str] = {}
        for _, value in self.values():
            for name, cell in value.items() if isinstance(value, dict) else ():
                names[name] = None
                if isinstance(cell, dict):
                    objects[name] = "id" if "id" in cell else next(iter(cell), "id")
            if len(names) > COLUMNS:
                break
        self.header, self.objects = list(names), objects
        if not self.header:
            raise TutorTraceError(f"{path} is not JSON Lines or an array: it holds no object.")

    def _read_document(self) -> list[Any] | None:
        """The entries of a file that is one JSON value, or None if each line has its own."""
        with containers.text(self.path, self.encoding) as file:
            lines = filter(str.strip, file)
            first, second = next(lines, ""), next(lines, "")
        if not first:
            raise TutorTraceError(f"{self.path} is empty.")
        if first.startswith("```"):
            raise TutorTraceError(
                f"{self.path} starts with a Markdown fence. Remove the ``` lines."
            )
        if containers.kind(self.path) != ".json" and first.strip() not in ("[", "{"):
            return None
        if second and json_or_none(first) is not None:
            return None
        with containers.text(self.path, self.encoding) as file:
            text = file.read()
        try:
            return self._entries(parse_json(text))
        except ValueError as error:
            raise TutorTraceError(f"{self.path} cannot be read as JSON: {error}.") from None

    def _entries(self, value: Any) -> list[Any]:
        """An API wraps its rows in an object, as in {"statements": [...], "more": ""}."""
        if isinstance(value, dict):
            lists = [v for v in value.values() if isinstance(v, list) and v]
            if len(lists) == 1 and sum(normalized(name) in self._known for name in value) < 2:
                wrapped = all(isinstance(entry, dict) for entry in lists[0])
                return lists[0] if wrapped and "parts" not in value else [value]
        return value if isinstance(value, list) and value else [value]

    def values(self) -> Iterator[tuple[int, Any]]:
        """Each line's or entry's number and value. A line that is not JSON gives its text."""
        if self._document is not None:
            yield from enumerate(self._document, 1)
            return
        with containers.text(self.path, self.encoding) as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    try:
                        yield number, parse_json(line)
                    except TooDeepError as error:
                        raise TutorTraceError(f"{self.path}, line {number}: {error}.") from None
                    except ValueError:
                        yield number, line.strip()

    def records(self) -> Iterator[Record]:
        empty = [""] * len(self.header)
        for number, value in self.values():
            if not isinstance(value, dict):
                yield Record(self.path, number, [*empty, ascii(value)])
                continue
            cells = [
                guarded(v) if isinstance(v, str) else as_text(v)
                for v in map(value.get, self.header)
            ]
            try:
                "".join(cells).encode()
            except UnicodeEncodeError:  # a JSON escape gave a lone surrogate
                cells = [*empty, json.dumps(value)]
            yield Record(self.path, number, cells)
