import numpy as np
import pytest

from tutortrace.schemas.architecture import Block, Fusion
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import Input
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.evolution import Evolution, Score, SearchSettings, reduced
from tutortrace.training.enas.model import ALL_GLOBAL, ALL_LOCAL
from tutortrace.training.enas.search import standard_error, with_sure_changes
from tutortrace.training.enas.space import Paths, Space
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.settings import TrainSettings

SPACE = Space.full(tuple(Input)[:5], ModelConfig(blocks=2))
STANDARD = TrainSettings.resolve({}, 500_000)
EXTENDED = Space.full(SPACE.inputs, STANDARD.network)
APPENDIX_A = (1, 1, 0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 2, 0, 1, 0, 2, 1, 4, 2, 2)


def closeness(architecture):
    return float(np.mean(np.equal(SPACE.encode(architecture), APPENDIX_A)))


def search(seed=0, score=closeness, space=SPACE, stage=None, allowed=lambda _: True, **settings):
    """Returns each architecture that was scored, with its AUC."""
    evolution = Evolution(
        space=space,
        score=lambda architecture: Score(0.5, score(architecture), 1.0),
        settings=SearchSettings(**settings),
        seed=seed,
        allowed=allowed,
        initial=space.seeds() if settings.get("seed_design") else (),
    )
    return [(design, result.auc) for design, result in evolution.run(stage or Stage()).items()]


def test_the_papers_example_vector():
    architecture = SPACE.decode(APPENDIX_A)
    assert architecture.encoder_inputs == SPACE.inputs[:2]
    assert architecture.decoder_inputs == (SPACE.inputs[2], SPACE.inputs[4])
    assert architecture.encoder[0] == Block(local="conv3", first="none", second="ffn")
    assert architecture.decoder[1] == Block(local="conv11", first="attention", second="attention")
    assert SPACE.encode(architecture) == APPENDIX_A


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("reduce", [True, False])
def test_it_finds_a_planted_best(seed, reduce):
    """Among 4 billion architectures. Reduction judges by means, which takes a larger population."""
    scored = search(seed, reduce=reduce, population=200 if reduce else 30, generations=40)
    assert SPACE.encode(max(scored, key=lambda pair: pair[1])[0]) == APPENDIX_A


def test_it_beats_random_search_and_scores_nothing_twice():
    calls = []
    enas_result = search(score=lambda a: calls.append(a) or closeness(a))
    drawn = search(strategy="random", evaluations=len(enas_result))
    assert len(set(calls)) == len(calls) == len(enas_result) == len(drawn)
    assert max(score for _, score in enas_result) > max(score for _, score in drawn) + 0.1


def test_a_space_that_is_used_up_stops_cleanly():
    scored = search(
        space=Space.full((Input.ITEM,), ModelConfig(blocks=1)), score=lambda a: 0.5, generations=500
    )
    assert 20 < len(scored) < 45**2


def test_reduction_removes_three_held_choices_and_leaves_a_sound_space():
    random, space = np.random.default_rng(0), SPACE
    for generation in range(30):
        scores = {space.sample(random): random.random() for _ in range(20)}
        smaller = reduced(space, scores)
        removed = [
            (gene, choice)
            for gene, (was, now) in enumerate(zip(space.choices, smaller.choices, strict=True))
            for choice in set(was) - set(now)
        ]
        assert len(removed) == 3 if generation < 5 else len(removed) <= 3
        assert all(any(genome[gene] == choice for genome in scores) for gene, choice in removed)
        assert all(smaller.choices) and smaller.possible_inputs(0) and smaller.possible_inputs(1)
        space = smaller


def test_a_limit_holds_for_everything_scored():
    assert all(len(a.inputs) <= 2 for a, _ in search(allowed=lambda a: len(a.inputs) <= 2))
    with pytest.raises(TutorTraceError, match="limit"):
        search(allowed=lambda _: False)


def test_a_resumed_search_scores_only_what_is_left(tmp_path):
    calls = []

    def failing(architecture):
        calls.append(architecture)
        if len(calls) == 50:
            raise KeyboardInterrupt
        return closeness(architecture)

    with pytest.raises(KeyboardInterrupt):
        search(score=failing, stage=Stage(checkpoint=tmp_path / "s.pt", checkpoint_seconds=0))
    resumed = search(score=failing, stage=Stage(checkpoint=tmp_path / "s.pt"))
    assert resumed == search()
    assert len(calls) == len(resumed) + 1


def test_a_sandwich_has_the_global_the_local_and_a_random_model():
    first, second, third = SPACE.sandwich(np.random.default_rng(0))
    assert set(first.encoder + first.decoder) == {ALL_GLOBAL}
    assert set(second.encoder + second.decoder) == {ALL_LOCAL}
    assert len({(a.encoder_inputs, a.decoder_inputs) for a in (first, second, third)}) == 3


@pytest.mark.parametrize("preset", ["paper", "paper-fast"])
def test_the_papers_presets_have_the_papers_space(preset):
    space = Space.full(SPACE.inputs, TrainSettings.resolve({"preset": preset}, 1000).network)
    assert [len(choices) for choices in space.choices] == [2] * 10 + [5, 3, 3] * 8
    drawn = space.decode(space.sample(np.random.default_rng(0)))
    assert (drawn.recurrent, drawn.fusion, drawn.width) == (False, Fusion.HIERARCHICAL, None)


def test_the_extended_space_holds_both_families_and_their_mixtures():
    random = np.random.default_rng(0)
    genomes = {EXTENDED.sample(random) for _ in range(300)}
    drawn = {EXTENDED.decode(genome) for genome in genomes}
    assert {EXTENDED.encode(architecture) for architecture in drawn} == genomes
    assert len(drawn) == len(genomes)
    assert len({(Paths.of(a), a.fusion, a.width) for a in drawn}) == 3 * 2 * 3


def test_the_extended_sandwich_trains_every_path_and_width():
    random = np.random.default_rng(0)
    updates = [EXTENDED.sandwich(random) for _ in range(100)]
    for sub_models in updates:
        assert len({a.width for a in sub_models if Paths.of(a) is Paths.RECURRENT}) >= 2
    trained = [architecture for sub_models in updates for architecture in sub_models]
    assert {(ALL_GLOBAL,), (ALL_LOCAL,)} < {a.encoder for a in trained}
    assert {a.width for a in trained} == set(EXTENDED.widths)
    assert {Paths.of(a) for a in trained} == set(Paths)


@pytest.mark.parametrize("seed", range(5))
def test_a_short_seeded_search_finds_a_better_width(seed):
    def score(architecture):
        is_lstm = Paths.of(architecture) is Paths.RECURRENT and architecture.fusion is Fusion.SUM
        return is_lstm + architecture.width / 1000 + len(architecture.decoder_inputs) / 100

    settings = STANDARD.search.model_dump() | {"objective": "auc"}
    scored = search(seed, score, EXTENDED, **settings)
    assert [architecture for architecture, _ in scored[:2]] == EXTENDED.seeds()
    assert max(scored, key=lambda pair: pair[1])[0].width == EXTENDED.widths[-1]


def test_twice_the_cost_must_gain_the_tolerance():
    fitness = SearchSettings(objective="log_loss", tolerance=0.001).fitness
    assert fitness(Score(0.4995, 0, 2)) < fitness(Score(0.5, 0, 1)) < fitness(Score(0.4985, 0, 2))


def test_only_sure_changes_to_the_seed_are_kept():
    seed, widest = EXTENDED.plain_recurrent(), EXTENDED.widths[-1]
    noise = {"encoder_inputs": SPACE.inputs[1:2], "fusion": Fusion.HIERARCHICAL}
    best = EXTENDED.with_blocks(seed, ALL_LOCAL).model_copy(update=noise | {"width": widest})
    kept = with_sure_changes(seed, best, EXTENDED, lambda a, b: a.width > b.width)
    assert kept == seed.model_copy(update={"width": widest})
    assert with_sure_changes(seed, best, EXTENDED, lambda a, b: False) == seed
    assert with_sure_changes(seed, best, EXTENDED, lambda a, b: True) == best


def test_the_error_of_a_paired_difference_counts_students_and_not_answers():
    by_student, students = np.random.default_rng(0).normal(size=400), np.arange(40_000) // 100
    assert standard_error(by_student[students], students) == pytest.approx(0.05, rel=0.1)
    assert standard_error(by_student, np.zeros(400)) == pytest.approx(0.05, rel=0.1)


def test_a_search_that_gains_only_noise_stops_early():
    random = np.random.default_rng(0)
    assert len(search(score=lambda a: random.random() / 10**4, tolerance=0.001, patience=2)) == 60
