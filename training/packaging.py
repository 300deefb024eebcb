"""Exports the model, scores it, and makes the manifest and the files of its bundle."""

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.manifest import Manifest
from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.model.inference import bundle
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.service.evaluation.learned import pack_digests
from tutortrace.serving.service.evaluation.scoring import evaluate, replay, score
from tutortrace.training.components import trained_network
from tutortrace.training.data.dataset import VALIDATION_FOLD, Dataset
from tutortrace.training.data.live_fit import LiveFit
from tutortrace.training.enas.description import example
from tutortrace.training.enas.refresh import pack_weights
from tutortrace.training.enas.result import EnasResult
from tutortrace.training.evaluation.later import LaterPeriod
from tutortrace.training.evaluation.report.data import LIVE, MODEL, ReportData
from tutortrace.training.evaluation.smoothness import largest_jump
from tutortrace.training.plan import Plan
from tutortrace.training.settings import TrainSettings, deep_merge
from tutortrace.training.similarity.stage import ExportedSimilarity


def package(
    enas: EnasResult,
    similarity: ExportedSimilarity | None,
    dataset: Dataset,
    plan: Plan,
    settings: TrainSettings,
    catalogue: dict[str, Item],
    test_catalogue: dict[str, Item],
    parent: Bundle | None,
) -> tuple[Manifest, dict[str, bytes], ReportData, LiveFit]:
    """Also returns the live model that the bundle has. Without `similarity`, it is the parent's."""
    ensemble, window, split, until = (
        enas.model,
        settings.network.window,
        plan.split,
        plan.later_from,
    )
    graph = ensemble.export()
    network = trained_network(graph, ensemble.architecture, window, dataset)
    shipped, prior, later, scored = dataset.live, dataset.live.prior(), None, {}
    if plan.by_time:
        without_validation = prior
        validation = score(network, shipped.replay, plan.validation, catalogue, plan.fitted_until)
    else:
        without_validation = dataset.live.prior(VALIDATION_FOLD)
        validation = evaluate(network, without_validation, split.validation, catalogue, frozen=True)
    if is_tested_by_student := not plan.by_time or split.test.log is not split.training.log:
        live = replay(prior, split.test, test_catalogue, frozen=True)
        for name, each in (MODEL, network), (LIVE, None):
            scored[name] = score(each, live, split.test, test_catalogue)
    if not plan.by_time and split.test.log is split.training.log:
        # The test students have been scored, so the live model that ships can learn from them too.
        shipped = LiveFit.of(split.whole, catalogue, text=prior.text, later_from=until)
    if until is not None:
        later = LaterPeriod.score(network, shipped.replay, split.whole, catalogue, until)
        scored = scored or {MODEL: later.model, LIVE: later.live}
    elif prior.until != UNTIMED:
        until = prior.until
    if parent and (parent.manifest.trained_until or 0) > (until or 0) and not plan.by_time:
        until = parent.manifest.trained_until
    steps = enas.steps()
    if similarity:
        encoder, lexicon = similarity.graph, similarity.model.lexicon
        signal_weights = similarity.model.weights
        steps |= {"similarity": {"steps": similarity.model.steps}}
    else:
        assert parent
        encoder, lexicon = parent.contents[bundle.SIMILARITY], parent.lexicon
        signal_weights = parent.manifest.similarity
    manifest = Manifest(
        created_at=clock.to_iso(clock.now()),
        architecture=ensemble.architecture,
        features=ensemble.architecture.inputs,
        window=window,
        coarse_lag=network.coarse_lag,
        trained_until=until,
        similarity=signal_weights,
        parameters=ensemble.parameters,
        fingerprint=dataset.fingerprint,
        settings=deep_merge(settings.model_dump(mode="json"), steps),
        as_of=settings.as_of,
        since=settings.since,
        parent=parent and parent.manifest.fingerprint,
        largest_jump=largest_jump(network, without_validation, split.validation, catalogue),
        metrics={"validation": validation.metrics()},
        search=enas.search.summary if enas.search else None,
    )
    contents = bundle.pack_tables(network.vocabulary, network.statistics, lexicon, catalogue)
    contents[bundle.NETWORK], contents[bundle.SIMILARITY] = graph, encoder
    contents[bundle.LIVE] = shipped.prior().to_bytes()
    contents[bundle.WEIGHTS] = pack_weights(ensemble)
    fitted = split.learners if plan.is_tested_by_student else None
    contents[bundle.LEARNED] = pack_digests(split.whole, fitted, parent)
    if later or fitted:
        contents[bundle.HELD_OUT] = (shipped.earlier_prior() if later else prior).to_bytes()
    contents[bundle.EXAMPLE] = example(network, shipped.prior(), catalogue)
    if enas.search:
        contents[bundle.SEARCH] = enas.search.json_lines()
    items = [test_catalogue[item_id] for item_id in split.test.log.item_ids]
    trained = np.array([item.item_id in network.vocabulary.codes[Input.ITEM] for item in items])
    report_data = ReportData(
        plan.training,
        plan.validation,
        split.test if is_tested_by_student else None,
        items,
        trained,
        scored,
        later,
    )
    return manifest, contents, report_data, shipped
