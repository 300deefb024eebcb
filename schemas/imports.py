"""Replies of the routes that take files."""

from typing import Any

from pydantic import BaseModel, Field


class BadRow(BaseModel):
    line: str
    problem: str


class ImportReport(BaseModel):
    """What `tutortrace import --json` prints. A dry run says what storing would do."""

    files: list[dict[str, Any]] = Field(description="How each was read.")
    notes: list[str]
    stored: int
    changed: int | None = Field(None, description="Stored answers that it brought up to date.")
    dry_run: bool | None = None
    duplicates: int | None = None
    skipped: int | None = None
    ignored: int | None = None
    students: int | None = None
    items: int | None = None
    skills: int | None = None
    members: int | None = Field(None, description="Of a roster.")
    newcomers: int | None = Field(None, description="Students whom a teacher's class lacked.")
    uploaded_accounts: dict[str, str] | None = Field(
        None,
        description="In an admin's dry run: those of the file's ids that a teacher's upload has "
        "brought into the class as `CLASS_ID/id`. Unless they are merged first, it has them twice.",
    )
    names: int | None = Field(None, description="That `keep_names` finds in the export.")
    import_id: int | None = None
    imports: list[dict[str, int]] | None = None
    bad_rows: list[BadRow] | None = Field(None, description="The first that were skipped.")


class StoredImport(BaseModel):
    id: int
    file: str
    started_at: str
    stored: int | None = Field(description="Null while it runs, or if it was cut off.")
    class_id: str | None = Field(description="That its students joined.")
    changed: int | None = None
    members: int | None = Field(None, description="Of a roster.")


class ImportPage(BaseModel):
    imports: list[StoredImport] = Field(description="The latest first.")
    next_cursor: str | None


class ImportUndone(BaseModel):
    removed: int = Field(description="Answers.")
    restored: int = Field(0, description="Answers that got their earlier marks back.")
    members: int = Field(0, description="Students who left a class.")
