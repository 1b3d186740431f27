import numpy as np
import pytest
from harness import Refusal, Scenario, f32, run, run_all

CHANCES = f32([[0.1, 0, 0.6, 0.3], [0, 0, 0, 1]])
with np.errstate(divide="ignore"):
    LOGITS = np.log(CHANCES) + 500


def has_moments(mean, deviation):
    def check(workspace):
        drawn = workspace.fetch("out0")
        np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], 0.03)

    return check


def follows_the_chances(workspace):
    shares = [np.bincount(row, minlength=4) / row.size for row in workspace.fetch("out0")]
    np.testing.assert_allclose(shares, CHANCES, 0.06)


CASES = [
    Scenario("RandomNormal", [], has_moments(3, 2), shape=[20000], mean=3.0, std=2.0, seed=0.5),
    Scenario("RandomUniform", [], has_moments(4, 3**0.5), shape=[20000], min=1.0, max=7.0),
    Scenario("Multinomial", [LOGITS], follows_the_chances, sample_size=20000),
    *(Refusal("Multinomial", [f32([row])], "row 0 needs a finite") for row in ([], [-np.inf], [0, np.nan], [np.inf])),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("kind", ["RandomNormal", "RandomUniform"])
def test_a_seed_repeats_and_tells_fractions_apart(kind):
    first, again, other, free, also_free = (
        run(kind, [], shape=[8], seed=seed)[0] for seed in (0.5, 0.5, 0.25, None, None)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert (free != also_free).any()
