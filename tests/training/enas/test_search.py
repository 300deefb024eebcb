import numpy as np
import pytest

from tutortrace.schemas.architecture import Block
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import Input
from tutortrace.training.enas.model import ALL_GLOBAL, ALL_LOCAL
from tutortrace.training.enas.search import (
    Search,
    SearchSettings,
    reduced,
)
from tutortrace.training.enas.selection import (
    cheapest_within,
    pareto_front,
    pruned,
    restricted,
    standard_error,
)
from tutortrace.training.enas.space import Space
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.settings import TrainSettings

SPACE = Space.full(tuple(Input)[:5], blocks=2)
APPENDIX_A = (1, 1, 0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 2, 0, 1, 0, 2, 1, 4, 2, 2)


def closeness(architecture):
    return float(np.mean(np.equal(SPACE.encode(architecture), APPENDIX_A)))


def search(seed=0, score=closeness, space=SPACE, stage=None, allowed=lambda _: True, **settings):
    options = {"settings": SearchSettings(**settings), "seed": seed, "allowed": allowed}
    return Search(space=space, score=score, **options).run(stage or Stage())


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
    found = search(seed, reduce=reduce, population=200 if reduce else 30, generations=40)
    assert SPACE.encode(max(found, key=lambda pair: pair[1])[0]) == APPENDIX_A


def test_it_beats_random_search_and_scores_nothing_twice():
    calls = []
    enas_result = search(score=lambda a: calls.append(a) or closeness(a))
    drawn = search(strategy="random", evaluations=len(enas_result))
    assert len(set(calls)) == len(calls) == len(enas_result) == len(drawn)
    assert max(score for _, score in enas_result) > max(score for _, score in drawn) + 0.1


def test_a_space_that_is_used_up_stops_cleanly():
    found = search(space=Space.full((Input.ITEM,), 1), score=lambda a: 0.5, generations=500)
    assert 20 < len(found) < 45**2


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


def test_the_cheapest_within_noise_of_the_best_wins():
    scores, costs = [0.800, 0.7995, 0.790, 0.795, 0.7992], [1.0, 0.6, 0.2, 0.7, 0.4]
    assert pareto_front(scores, costs) == [2, 4, 1, 0]
    assert [cheapest_within(noise, scores, costs) for noise in (0, 0.001, 0.1)] == [0, 4, 2]


def test_the_error_of_a_paired_difference_counts_students_and_not_answers():
    by_student, students = np.random.default_rng(0).normal(size=400), np.arange(40_000) // 100
    assert standard_error(by_student[students], students) == pytest.approx(0.05, rel=0.1)
    assert standard_error(by_student, np.zeros(400)) == pytest.approx(0.05, rel=0.1)


def test_pruning_keeps_what_the_loss_needs_and_an_input_for_each_side():
    needed = SPACE.inputs[2]

    def loss(architecture):
        return (needed not in architecture.encoder_inputs) + (architecture.decoder[1] != ALL_GLOBAL)

    found = pruned(SPACE.uniform(ALL_GLOBAL), SPACE, loss)
    assert found.encoder_inputs == (needed,) and len(found.decoder_inputs) == 1
    nothing = Block(local="none", first="none", second="none")
    assert found.encoder + found.decoder == (nothing, nothing, nothing, ALL_GLOBAL)


def test_a_search_that_gains_only_noise_stops_early():
    random = np.random.default_rng(0)
    assert len(search(score=lambda a: random.random() / 10**4, tolerance=0.001, patience=2)) == 60


def test_dropping_inputs_leaves_each_side_one():
    design = SPACE.decode(APPENDIX_A)
    kept = restricted(design, [SPACE.inputs[2]])
    assert kept.encoder_inputs == kept.decoder_inputs == (SPACE.inputs[2],)
    assert restricted(design, []) == restricted(design, SPACE.inputs) == design


def test_the_released_name_of_seed_design_overrides_the_preset():
    assert not TrainSettings.resolve({"search": {"founder": False}}, 1000).search.seed_design
