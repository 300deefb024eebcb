import numpy as np
import pytest

from tutortrace.training.similarity.shares import MIN_SHARE, TAGS_SHARE, choose_shares

NAMES = ("tags", "text", "cooccurrence", "learned")


def parts(useless):
    """Each sees the items' concepts through noise of its own. The useless ones are shuffled."""
    random = np.random.default_rng(0)
    concepts = np.eye(12)[random.integers(12, size=300)]
    seen = {name: concepts + random.normal(0, 0.2, concepts.shape) for name in NAMES}
    return {name: random.permutation(x) if name in useless else x for name, x in seen.items()}


@pytest.mark.parametrize("useless", NAMES)
def test_a_part_that_knows_nothing_gets_no_share(useless):
    shares = choose_shares(parts([useless]))
    assert [name for name in NAMES if shares[name] == MIN_SHARE] == [useless]


def test_with_nothing_confirmed_the_authors_words_still_count():
    shares = choose_shares(parts(NAMES))
    assert shares["tags"] == TAGS_SHARE > shares["text"] > shares["learned"] == MIN_SHARE
