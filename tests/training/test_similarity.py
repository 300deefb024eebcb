import pytest

from tests.support.concepts import learn_concepts


@pytest.mark.parametrize("students", [1, 5])
def test_the_papers_form_recovers_simulated_concepts(students):
    auc, same_concept = learn_concepts(students, each=2000 // students, steps=100)
    assert auc > 0.98 and same_concept > 0.95
