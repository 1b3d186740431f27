"""Expressions against plain integers, in Python and in C."""

import operator
import random

import pytest

from caffe_lite.ops.schema import sizes
from caffe_lite.ops.schema.shape_env import ShapeEnv, Source

ARITHMETIC = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.floordiv,
    operator.mod,
    sizes.maximum,
    sizes.minimum,
    lambda a, b: sizes.square_root(a * a + b * b),
    lambda a, b: sizes.times_float32(sizes.maximum(a, 0), 0.6) + b,
    lambda a, b: sizes.is_positive(a - b),
]
BRANCHING = [max, min, lambda a, b: a if a == b else a - b, lambda a, b: abs(a) + bool(b), lambda a, b: a + (a <= b)]


def compute(seed, values):
    rng, values = random.Random(seed), list(values)
    for _ in range(7):
        function = rng.choice(ARITHMETIC + BRANCHING)
        values.append(function(rng.choice(values), rng.choice([*values, -3, 1, 2, 4, 6])))
    return values[-1]


def traced(seed, values):
    with ShapeEnv() as env:
        symbols = [env.new_symbol("abc"[at], value, Source("axis", 0, at)) for at, value in enumerate(values)]
        return env, compute(seed, symbols)


@pytest.mark.parametrize("first", range(0, 1200, 200))
def test_a_result_holds_wherever_its_guards_do(first):
    served = 0
    for seed in range(first, first + 200):
        rng = random.Random(seed)
        present, *others = ([rng.choice([0, 1, 2, 3, 7, 12, 64]) for _ in range(3)] for _ in range(12))
        try:
            env, result = traced(seed, present)
        except (ZeroDivisionError, sizes.NotFixedError):
            continue
        with env:
            assert env.value(result) == env.value(env.simplify(result)) == compute(seed, present)
        program = env.program([result])
        for values in filter(program.accepts, others):
            served += 1
            with ShapeEnv(dict(zip(env._sources, values)), env._sources) as other:
                assert other.value(result) == compute(seed, values)
                assert result == compute(seed, values)
            assert other.program([]).accepts(values)  # so C computes the same
    assert served > 500


def test_equal_formulas_are_written_alike():
    a, b = sizes.symbol("a"), sizes.symbol("b")
    assert sizes.same(((a + 2 - 3) // 2 + 1 + 2 - 3) // 2 + 1, (a + 3) // 4)
    assert sizes.same(sizes.exact_quotient(768 * a * (b + 1), 64 * (b + 1)), 12 * a)
    assert sizes.exact_quotient(a * b + 1, a) is None
    assert str(2 * a * b - a + 1) == "2*a*b - 1*a + 1"


def test_a_product_beyond_int64_is_refused():
    with ShapeEnv() as env:
        a = env.new_symbol("a", 3, Source("axis", 0, 0))
        program = env.program([a * a * a])
    assert program.accepts([2**20])
    assert not program.accepts([2**21])
