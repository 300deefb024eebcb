"""Files on the disk, gzipped, or inside a folder or a zip."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.tables.columns import normalized

File = Path | zipfile.Path


def kind(file: File) -> str:
    """The suffix that says what it holds, under any `.gz`."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


def stem(file: File) -> str:
    """The name without its suffix and any `.gz`."""
    name = file.name.encode(errors="replace").decode()  # a system allows bytes that are no text
    return Path(name[:-3] if name.lower().endswith(".gz") else name).stem


def members(path: Path) -> list[File]:
    """Returns the files in a folder or a zip, without hidden ones, or else the file itself."""
    files: list[File] = [path]
    if path.is_dir():
        files = [file for file in sorted(path.rglob("[!.]*")) if file.is_file()]
    elif path.suffix.lower() == ".zip":
        with _reading(path):
            archive = zipfile.ZipFile(path)
        root = zipfile.Path(archive)
        files = [root / name for name in sorted(archive.namelist()) if not name.endswith("/")]
        files = [file for file in files if not file.name.startswith(".")]
    return files


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise TutorTraceError(f"Cannot read {file}: {reason}.") from None


@contextmanager
def binary(file: File) -> Iterator[Any]:
    with _reading(file), file.open("rb") as raw:
        yield gzip.open(raw) if file.name.lower().endswith(".gz") else raw  # noqa: SIM115


@contextmanager
def text(file: File, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    codec = "utf-8-sig" if normalized(encoding) == "utf8" else encoding
    try:
        "".encode(codec)
    except LookupError:
        raise TutorTraceError(f"--encoding {encoding} is not a known encoding.") from None
    try:
        with binary(file) as raw:
            if raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and "32" not in codec:
                codec = "utf-16"
            yield io.TextIOWrapper(raw, codec, errors)
    except UnicodeError:
        raise undecodable(file, encoding) from None


def undecodable(file: File, encoding: str) -> TutorTraceError:
    return TutorTraceError(
        f"{file} is not {encoding} text. Save it as UTF-8 CSV, or name its encoding, "
        "such as --encoding cp1252 or --encoding utf-16."
    )


def unpacks_to_more(path: Path, size: int) -> bool:
    """Whether a zip, a workbook or a gzipped file holds more than so many bytes."""
    with _reading(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    size -= _unpacked_size(archive, member, size)
                    if size < 0:
                        return True
                return False
    with binary(path) as content:
        content.seek(size)
        return bool(content.read(1))


def _unpacked_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limit: int) -> int:
    """A member may be gzipped too. It is then read no further than just past the limit."""
    if member.file_size > limit or not member.filename.lower().endswith(".gz"):
        return member.file_size
    with archive.open(member) as raw, gzip.open(raw) as content:
        return content.seek(limit + 1)
