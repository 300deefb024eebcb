"""Promotes a freshly trained model, unless the one that serves is better."""

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.errors import ConflictError
from tutortrace.serving.inference.network import OnnxNetwork
from tutortrace.serving.service import Service
from tutortrace.training.data.cohort import Cohort
from tutortrace.training.evaluation.scoring import evaluate


def promote_if_no_worse(service: Service, version: str, validation: Cohort) -> str | None:
    """None once promoted, else the reason. Neither model was trained on validation students."""
    serving, items = service.models.promoted(), service.items.catalogue()
    if serving != BASELINE:
        old, new = (
            evaluate(OnnxNetwork.of(service.models.bundle(v)), validation, items).metrics().auc or 0
            for v in (serving, version)
        )
        if new < old:
            return (
                f"Its AUC on validation students is {new:.5f}, below the {old:.5f} of version "
                f"{serving}. `tutortrace models promote {version}` overrides this."
            )
    try:
        service.models.promote(version, replacing=serving)
    except ConflictError as conflict:
        return str(conflict)
    return None
