"""Registered bundles, as named files, and which of them serves."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.api import BASELINE, ModelInfo, ModelList
from tutortrace.schemas.errors import ConflictError, NotFoundError
from tutortrace.schemas.manifest import MANIFEST, parse_manifest
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import SHARED
from tutortrace.schemas.tables import model_chunks, models, promotions, state
from tutortrace.serving.store import trainings
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import backlog
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks

CHUNK_BYTES = 2**20  # each is committed alone, so that live writes get their turn
_STACK = sa.select(promotions).order_by(promotions.c.id.desc())


def add(database: Database, files: Mapping[str, bytes], items: Sequence[Item]) -> str:
    """Registers a bundle once, and returns its version. `items` fill gaps in the catalogue."""
    digest = hashlib.sha256(files[MANIFEST]).hexdigest()
    with database.write() as connection:
        same = sa.select(models.c.version).where(models.c.digest == digest, models.c.complete)
        if version := connection.scalar(same):
            return str(version)
        row = {"digest": digest, "manifest": files[MANIFEST].decode(), "added_at": clock.now()}
        insert = models.insert().values(**row, complete=False)
        version = connection.scalar(insert.returning(models.c.version))
    contents = {name: data for name, data in files.items() if name != MANIFEST}
    for name, data in contents.items():
        for number, start in enumerate(range(0, max(len(data), 1), CHUNK_BYTES)):
            chunk = {"file": name, "number": number, "data": data[start : start + CHUNK_BYTES]}
            with database.write() as connection:
                connection.execute(model_chunks.insert().values(version=version, **chunk))
    for some in in_chunks(items, 5000):
        with database.write() as connection:
            catalogue.fill(connection, some, SHARED)
    with database.write() as connection:
        connection.execute(models.update().filter_by(version=version).values(complete=True))
    return str(version)


def files(database: Database, version: str) -> dict[str, bytes]:
    with database.read() as connection:
        text = stored_manifest(connection, version)
        chunks = model_chunks.select().filter_by(version=int(version)).order_by("file", "number")
        parts = defaultdict(list)
        for chunk in connection.execute(chunks):
            parts[chunk.file].append(chunk.data)
    return {name: b"".join(data) for name, data in parts.items()} | {MANIFEST: text.encode()}


def stored_manifest(connection: sa.Connection, version: str) -> str:
    number = int(version) if version.isdecimal() and len(version) < 10 else 0
    query = sa.select(models.c.manifest).filter_by(version=number, complete=True)
    if text := connection.scalar(query):
        return str(text)
    raise NotFoundError(f"There is no model of version {version!r}.", code="unknown_model")


def current(connection: sa.Connection) -> str:
    top = connection.execute(_STACK.limit(1)).first()
    return str(top.version) if top else BASELINE


def pinned(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(state.c.pinned)))


def listed(connection: sa.Connection) -> ModelList:
    serving = current(connection)
    infos = []
    for row in connection.execute(models.select().where(models.c.complete).order_by("version")):
        manifest = parse_manifest(row.manifest)
        infos.append(
            ModelInfo(
                version=str(row.version),
                promoted=str(row.version) == serving,
                created_at=manifest.created_at,
                parameters=manifest.parameters,
                metrics=manifest.metrics,
                trained_until=manifest.trained_until,
            )
        )
    below = connection.execute(_STACK.offset(1).limit(1)).first()
    previous = str(below.version) if below else BASELINE
    return ModelList(
        promoted=serving,
        previous=previous,
        pinned=pinned(connection),
        models=infos,
        trainings=trainings.latest(connection),
    )


def require_serving(connection: sa.Connection, expected: str | None) -> None:
    if expected is not None and (serving := current(connection)) != expected:
        raise ConflictError(f"Version {serving} serves now, not {expected!r}.", code="superseded")


def promote(
    database: Database, version: str, *, replacing: str | None = None, expected: str | None = None
) -> None:
    """Only if the version `expected` serves. With `replacing`, that must not be pinned either."""
    with database.write() as connection:
        was_pinned = connection.scalar(sa.select(state.c.pinned).with_for_update())
        require_serving(connection, expected)
        serving = current(connection)
        if replacing and was_pinned:
            raise ConflictError(
                f"Version {serving} is pinned by a rollback. `tutortrace models unpin` frees it.",
                code="pinned",
            )
        if replacing and serving != replacing:
            raise ConflictError(f"Version {serving} was promoted meanwhile.", code="superseded")
        stored_manifest(connection, version)  # it may have been pruned since it was loaded
        if serving != str(int(version)):
            promotion = {"version": int(version), "promoted_at": clock.now()}
            connection.execute(promotions.insert().values(promotion))
            connection.execute(state.update().values(pinned=False))
            backlog.request_replay(connection)


def rollback(
    database: Database,
    verify: Callable[[str], object],
    expected: str | None = None,
    to: str | None = None,
) -> str:
    """Undoes the last promotion and pins the version before it, unless `verify` raises for that."""
    with database.read() as connection:
        require_serving(connection, expected)
        stack = connection.execute(_STACK.limit(2)).all()
    if not stack:
        raise ConflictError("No model is promoted, so there is none to undo.", code="no_promotion")
    earlier = str(stack[1].version) if len(stack) > 1 else BASELINE
    if to is not None and to != earlier:
        raise ConflictError(f"A rollback would serve {earlier}, not {to!r}.", code="superseded")
    if earlier != BASELINE:
        verify(earlier)
    with database.write() as connection:
        connection.execute(state.update().values(pinned=True))
        if connection.execute(_STACK.limit(2)).all() != stack:
            raise ConflictError("Another model was promoted meanwhile.", code="superseded")
        connection.execute(promotions.delete().filter_by(id=stack[0].id))
        undone = models.update().filter_by(version=stack[0].version)
        connection.execute(undone.values(rolled_back_at=clock.now()))
        backlog.request_replay(connection)
    return earlier


def unpin(database: Database) -> None:
    with database.write() as connection:
        connection.execute(state.update().values(pinned=False))


def prune(database: Database, keep: int, served_since: int) -> list[str]:
    """Spares the newest `keep`, those that have served since then, and what a rollback would."""
    with database.write() as connection:
        connection.execute(sa.select(state.c.id).with_for_update())
        stack = connection.execute(_STACK).all()
        spared = {row.version for row in stack[:2]}
        spared |= {old.version for new, old in pairwise(stack) if new.promoted_at > served_since}
        newest_first = sa.select(models.c.version).order_by(models.c.version.desc())
        spared.update(
            connection.scalars(newest_first.where(models.c.rolled_back_at > served_since))
        )
        complete = list(connection.scalars(newest_first.where(models.c.complete)))
        abandoned = ~models.c.complete & (models.c.added_at < clock.now() - clock.DAY_MS)
        removed = [version for version in complete[keep:] if version not in spared]
        removed += connection.scalars(newest_first.where(abandoned))
        for table in (promotions, model_chunks, models):
            connection.execute(table.delete().where(table.c.version.in_(removed)))
    return [str(version) for version in sorted(removed)]
