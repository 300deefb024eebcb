"""The alerts that are held: listing them, and acknowledging them."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.quality import Acknowledged, Alert
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.service.watcher import Watcher
from tutortrace.serving.store import watches

ADVICE = {
    "accuracy": "right and wrong that are swapped, or ids that are mixed up",
    "calibration": "marks that are swapped, or on another scale",
    "share_correct": "right and wrong that are swapped, or a changed pass mark",
    "unknown_items": "a new form of item ids, or items that still have to be catalogued",
}


class AlertService(ScopedPart):
    def __init__(self, scope: Scope, watcher: Watcher) -> None:
        super().__init__(scope)
        self._watcher = watcher

    def listed(self, class_id: str | None = None) -> list[Alert]:
        """A bound key sees only the alerts of its classes."""
        self.scope.view()  # the watcher goes by this worker's catalogue
        with suppress(sa.exc.DBAPIError, sa.exc.TimeoutError):  # reading needs no writable store
            self._watcher.catch_up()
        return [self._shown(row) for row in self._held(class_id)]

    def acknowledge(self, alert_ids: Collection[int]) -> Acknowledged:
        """Passes over alerts that have ended, and those that the key does not see."""
        numbers = sorted({row.id for row in self._held(None)}.intersection(alert_ids))
        with self.database.write() as connection:
            watches.acknowledge(connection, numbers)
        return Acknowledged(alert_ids=numbers)

    def _held(self, class_id: str | None) -> list[Any]:
        with self.database.read() as connection:
            among = self.scope.class_numbers(connection, class_id)
            return list(watches.held(connection, among))

    def _shown(self, row: Any) -> Alert:
        sender = "what sent them"
        if row.sender and not self.scope.key.is_bound:
            sender = f"what posts with the key {row.sender}"
            sender += f" ({row.key_name})" if row.key_name else ""
        subject = f"the class {row.class_id}" if row.class_id else "the whole store"
        subject = f"the key {row.key_id}" if row.key_id else subject
        return Alert(
            id=row.id,
            code=row.code,
            detail=f"In answers of {subject}, {row.finding}.",
            advice=f"Check {sender} for {ADVICE[row.code]}.",
            since=clock.to_iso(row.since),
            class_id=row.class_id,
            key_id=row.key_id,
        )
