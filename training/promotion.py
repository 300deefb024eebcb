"""Promotes a freshly trained model, unless the one that serves is better."""

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.errors import ConflictError
from tutortrace.serving.store import catalogue, registry
from tutortrace.serving.store.database import Database
from tutortrace.serving.tracer import Tracer
from tutortrace.training.data.cohort import Cohort
from tutortrace.training.evaluation import evaluate


def promote_if_no_worse(database: Database, version: str, validation: Cohort) -> str | None:
    """None once promoted, else the reason. Neither model was trained on validation students."""
    with database.read() as connection:
        serving = registry.current(connection)
        items = catalogue.Snapshot().refreshed(connection).items
    if serving != BASELINE:
        old, new = (
            evaluate(Tracer.of(registry.load(database, v)), validation, items).metrics().auc or 0
            for v in (serving, version)
        )
        if new < old:
            return (
                f"Its AUC on validation students is {new:.5f}, below the {old:.5f} of version "
                f"{serving}. `tutortrace models promote {version}` overrides this."
            )
    try:
        registry.promote(database, version, replacing=serving)
    except ConflictError as conflict:
        return str(conflict)
    return None
