"""Items like some others."""

from collections.abc import Sequence

from tutortrace.schemas import api
from tutortrace.schemas.errors import NotFoundError
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.predictions import require_known

DIVERSE_POOL = 200  # nearest items that a diverse list is picked from, beyond the number asked for


class SimilarityService(ScopedPart):
    def similar(self, request: api.SimilarRequest, field: str = "item_ids") -> api.Neighbours:
        """`field` is what an error calls the items."""
        view, seeds = self.scope.view(), sorted(set(request.item_ids))
        catalogue, index = view.catalogue, view.predictor.similarity()
        for item_id in seeds:
            require_known(view, item_id, field)
        among = catalogue.among(_listed(request.skill), _listed(request.topic), request.course)
        among = among & ~catalogue.mask(catalogue.rows.find([*seeds, *request.exclude]))
        if request.by:
            index = index.by(request.by)
            if not (seeds := [*filter(index.knows, seeds)]):
                message = f"by: none of the items can be compared by {request.by}."
                if request.by == "behaviour":
                    message += " That needs a model that was trained on their answers."
                raise NotFoundError(message, code="unknown_item")

        pool = request.k + (DIVERSE_POOL if request.diversity else 0)
        nearest = [n for n in index.nearest_to_all(seeds, pool, among) if n[1] >= request.min_score]
        if request.diversity:
            nearest = index.diverse(nearest, request.k, request.diversity)

        others, seed_support = list(dict(nearest)), min(view.predictor.support(seeds))
        signals = {name: index.signal_scores(name, seeds, others) for name in api.SIGNALS}
        supports = view.predictor.support(others)
        items = [
            api.Neighbour(
                item_id=other,
                score=score,
                support=min(seed_support, supports[place]),
                signals={name: s for name in signals if (s := signals[name][place]) is not None},
            )
            for place, (other, score) in enumerate(nearest)
        ]
        return api.Neighbours(model_version=view.predictor.version, items=items)


def _listed(names: str | Sequence[str] | None) -> Sequence[str] | None:
    return [names] if isinstance(names, str) else names or None
