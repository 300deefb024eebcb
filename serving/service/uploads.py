"""Imports an uploaded file in a process of its own, where it can hold up no other request."""

import csv
import faulthandler
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.imports import ImportReport
from tutortrace.schemas.roles import Key
from tutortrace.serving.files.flags import UploadFlags
from tutortrace.serving.files.memory import memory_limit
from tutortrace.serving.files.tables.containers import unpacks_to_more
from tutortrace.serving.scratch import scratch
from tutortrace.serving.service import Service, processes
from tutortrace.serving.service.namespace import ClassNamespace
from tutortrace.serving.settings import Settings

if TYPE_CHECKING:
    from tutortrace.serving.files.reading import ReadFiles

# By which an upload's process may grow. Storing also loads the live model and its kernels.
READING_BYTES, STORING_BYTES = 512 * 2**20, 1024 * 2**20
BAD_ROWS = "bad_rows"  # the reply's field, and so the file that a note names
BAD_ROWS_LISTED = 100


def upload(service: Service, flags: UploadFlags, content: bytes) -> ImportReport:
    if service.key.is_bound:  # a refusal needs no process
        flags = flags.model_copy(
            update={"class_id": ClassNamespace(service.scope, flags.class_id).class_id}
        )
    if not content:
        raise TutorTraceError("The file is empty, or was not sent as the request's body.")
    try:
        with (
            scratch(service.settings.home) as folder,
            ProcessPoolExecutor(1, processes.context(), processes.end_with_worker) as process,
        ):
            (folder / "upload").mkdir()
            (folder / "upload" / flags.name).write_bytes(content)
            return process.submit(_run, service.settings, service.key, flags, folder).result()
    except (BrokenExecutor, MemoryError):
        raise TutorTraceError(
            f"Reading {flags.name} took too much memory, or over {limits.UPLOAD_SECONDS} seconds. "
            "Undo any import of it that is listed, and upload it in parts.",
            code="upload_too_large",
        ) from None


def _run(settings: Settings, key: Key, flags: UploadFlags, folder: Path) -> ImportReport:
    """Runs in the new process. Its reply and its errors name the file, but not its folder."""

    import duckdb

    def without_folder(text: str) -> str:
        return text.replace(f"{folder / 'upload'}{os.sep}", "").replace(f"{folder}{os.sep}", "")

    faulthandler.dump_traceback_later(limits.UPLOAD_SECONDS, exit=True)
    try:
        report = _import(Service(settings).for_key(key), flags, folder)
    except TutorTraceError as error:
        error.args = (without_folder(str(error)),)
        raise
    except duckdb.OutOfMemoryException:
        raise MemoryError from None  # which the worker can unpickle without loading DuckDB
    report["notes"] = [*map(without_folder, report["notes"])]
    for summary in report["files"]:
        summary["file"] = without_folder(summary["file"])
    return ImportReport(**report)


def _import(service: Service, flags: UploadFlags, folder: Path) -> dict[str, Any]:
    # These need DuckDB, which a worker lacks.
    from tutortrace.serving.files.logs.student_names import names_in
    from tutortrace.serving.files.reading import read_files

    path, class_id = folder / "upload" / flags.name, flags.class_id
    if unpacks_to_more(path, limits.UNPACKED_BYTES):
        raise TutorTraceError(
            f"{path} unpacks to more than {limits.UNPACKED_BYTES // 2**20} MB. Upload it in parts.",
            code="upload_too_large",
        )
    options, stored = flags.options(folder / BAD_ROWS), service.items.catalogue()
    namespace = ClassNamespace(service.scope, class_id) if service.key.is_bound else None
    if namespace:
        course = namespace.course(stored, claim=not flags.dry_run)
        options = replace(options, stored_id=namespace.shown_id, own_course=course)
        # A student's stored sequence may have other classes' answers, and so cannot tell repeats.
        options = replace(options, number_untimed=not flags.append)
        stored = service.items.catalogue(namespace.number)
    elif service.settings.hash_emails:
        options = replace(options, stored_id=service.scope.pseudonym)
    logs, roster = ([], path) if flags.roster else ([path], None)
    with memory_limit(READING_BYTES):
        files = read_files(logs, None, None, folder / "tables", options, stored, roster, class_id)
    with memory_limit(STORING_BYTES):
        if files.logs:
            flagged = flags.model_dump(include={"dry_run", "append", "class_id"})
            service.imports.store_log(files, 0, namespace=namespace, **flagged)
        elif not flags.dry_run:
            service.imports.store_roster(files, namespace)
    report = files.report(flags.dry_run) | _bad_rows(folder)
    if namespace and files.logs:
        report["newcomers"] = namespace.newcomers(files.logs[0].student_ids)
    if (
        flags.dry_run
        and not namespace
        and (accounts := _uploaded_accounts(service, files, class_id))
    ):
        report["uploaded_accounts"] = accounts
    if flags.keep_names and class_id and files.logs:
        report["names"] = len(names := names_in(files.logs[0]))
        if not flags.dry_run:
            service.classes.fill_names(class_id, names, report["import_id"])
    return report


def _uploaded_accounts(
    service: Service, files: "ReadFiles", class_id: str | None
) -> dict[str, str]:
    joining = {class_id: files.logs[0].student_ids} if class_id and files.logs else {}
    for member in files.roster.members if files.roster else ():
        joining.setdefault(member.class_id, []).append(member.student_id)
    accounts: dict[str, str] = {}
    for joined, student_ids in joining.items():
        accounts |= service.classes.uploaded_accounts(joined, student_ids)
    return accounts


def _bad_rows(folder: Path) -> dict[str, Any]:
    if not (folder / BAD_ROWS).exists():
        return {}
    with (folder / BAD_ROWS).open(newline="", encoding="utf-8") as file:
        rows = islice(csv.reader(file), 1, 1 + BAD_ROWS_LISTED)
        return {BAD_ROWS: [{"line": line, "problem": problem} for line, problem, *_ in rows]}
