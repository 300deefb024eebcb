"""Results go to standard output, and all else to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
LINE_SECONDS = 20  # between progress lines, where there is no terminal to draw a bar on


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def result(as_json: bool, fields: dict[str, Any], text: str) -> None:
    print(json.dumps(fields) if as_json else text, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)

    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


@contextmanager
def bar(name: str) -> Iterator[Callable[[float, str], None]]:
    """Shows the share done and the time left: a bar on a terminal, else a line now and then."""
    if not sys.stderr.isatty():
        yield from _lines(name)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description:<22}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[note]}"),
    )
    with progress.Progress(*columns, console=Console(stderr=True)) as display:
        task = display.add_task(name, total=None, note="")
        yield lambda done, note: display.update(task, total=1, completed=done, note=note)
        display.update(task, total=1, completed=1)


def _lines(name: str) -> Iterator[Callable[[float, str], None]]:
    began = last_printed = time.monotonic()
    last_note = ""

    def show(done: float, note: str) -> None:
        nonlocal last_printed, last_note
        last_note, now = note, time.monotonic()
        if done and now - last_printed >= LINE_SECONDS:
            last_printed = now
            say(f"{name}: {done:.0%}, up to {(now - began) * (1 / done - 1):.0f} s left. {note}")

    yield show
    say(f"{name}: done in {time.monotonic() - began:.0f} s. {last_note}".rstrip())


def listed_accounts(accounts: list[str] | None) -> str:
    """Returns a line to add to a result, if it is about a person."""
    return f"\nAccounts: {', '.join(map(repr, accounts))}." if accounts else ""
