"""Exports the model, scores it, and makes the manifest and the files of its bundle."""

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.manifest import Manifest
from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.model.inference import bundle
from tutortrace.training.components import trained_network
from tutortrace.training.data.dataset import VALIDATION_FOLD, Dataset
from tutortrace.training.data.live_fit import LiveFit
from tutortrace.training.data.split import Split
from tutortrace.training.enas.description import example
from tutortrace.training.enas.result import EnasResult
from tutortrace.training.evaluation.later import LaterPeriod
from tutortrace.training.evaluation.learned import pack_digests
from tutortrace.training.evaluation.report.data import LIVE, MODEL, ReportData
from tutortrace.training.evaluation.scoring import evaluate, replay, score
from tutortrace.training.evaluation.smoothness import largest_jump
from tutortrace.training.settings import TrainSettings, deep_merge
from tutortrace.training.similarity.stage import ExportedSimilarity


def package(
    enas: EnasResult,
    similarity: ExportedSimilarity,
    dataset: Dataset,
    split: Split,
    settings: TrainSettings,
    catalogue: dict[str, Item],
    test_catalogue: dict[str, Item],
    until: int | None,
) -> tuple[Manifest, dict[str, bytes], ReportData]:
    """`until` is the moment after which answers were kept from the network and its calibration."""
    ensemble, window = enas.model, settings.network.window
    graph = ensemble.export()
    network = trained_network(graph, ensemble.architecture, window, dataset)
    prior, without_validation = dataset.live.prior(), dataset.live.prior(VALIDATION_FOLD)
    validation = evaluate(network, without_validation, split.validation, catalogue, frozen=True)
    live = replay(prior, split.test, test_catalogue, frozen=True)
    predictors = {MODEL: network, LIVE: None}
    scored = {name: score(n, live, split.test, test_catalogue) for name, n in predictors.items()}
    # The test students have been scored, so the live model that ships can learn from them too.
    shipped, later = dataset.live, None
    if split.test.log is split.training.log:
        shipped = LiveFit.of(split.whole, catalogue, text=prior.text)
    if until is not None:
        later = LaterPeriod.score(network, shipped.replay, split.whole, catalogue, until)
    elif prior.until != UNTIMED:
        until = prior.until
    steps = enas.steps() | {"similarity": {"steps": similarity.model.steps}}
    manifest = Manifest(
        created_at=clock.to_iso(clock.now()),
        architecture=ensemble.architecture,
        features=ensemble.architecture.inputs,
        window=window,
        coarse_lag=network.coarse_lag,
        trained_until=until,
        text_share=similarity.model.text_share,
        parameters=ensemble.parameters,
        fingerprint=dataset.fingerprint,
        settings=deep_merge(settings.model_dump(mode="json"), steps),
        largest_jump=largest_jump(network, without_validation, split.validation, catalogue),
        metrics={"validation": validation.metrics()},
        search=enas.search.summary if enas.search else None,
    )
    lexicon = similarity.model.lexicon
    contents = bundle.pack_tables(network.vocabulary, network.statistics, lexicon, catalogue)
    contents[bundle.NETWORK], contents[bundle.SIMILARITY] = graph, similarity.graph
    contents[bundle.LIVE] = shipped.prior().to_bytes()
    contents[bundle.LEARNED] = pack_digests(split.whole)
    contents[bundle.EXAMPLE] = example(network, shipped.prior(), catalogue)
    if enas.search:
        contents[bundle.SEARCH] = enas.search.json_lines()
    items = [test_catalogue[item_id] for item_id in split.test.log.item_ids]
    trained = np.array([item.item_id in network.vocabulary.codes[Input.ITEM] for item in items])
    return manifest, contents, ReportData(split, items, trained, scored, later)
