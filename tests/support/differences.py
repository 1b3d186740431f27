"""Checks a gradient by finite differences of the loss `sum(output * seed)`.

Where the float64 reference is smooth, one tiny step in a random direction checks every item at once, closely. At a kink
or a tie, or without a reference function, the operator itself is stepped, one item at a time, and the gradient must
lie between the slopes on either side. Where the function is smooth those nearly agree.
"""

import numpy as np
from scales import usual_size

REFERENCE_STEP = 1e-7
REFERENCE_TOLERANCE = 2e-4
OPERATOR_STEP = 2.0**-8
OPERATOR_TOLERANCE = 2e-3
SAMPLES = 12


def check_gradient(gradient, at, inputs, seeds, operator, reference=None):
    """`seeds` maps outputs' places to their gradients. `operator` and `reference` map a list of inputs to outputs."""
    x = inputs[at]
    assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype), f"the gradient of input {at} is unlike that input"
    if not x.size or not seeds:
        return
    weights = np.concatenate([seed.ravel() for seed in seeds.values()]).astype(float)

    def terms_of(function):
        def terms(moved):
            outputs = function([*inputs[:at], np.asarray(moved), *inputs[at + 1 :]])
            return weights * np.concatenate([np.ravel(outputs[place]) for place in seeds])

        return terms

    rng = np.random.default_rng([at, *x.shape])
    with np.errstate(all="ignore"):
        if reference is None or not _check_direction(gradient.astype(float), x.astype(float), terms_of(reference), rng):
            _check_items(gradient, x, terms_of(operator), rng)


def _scale(x):
    """Steps are relative to each item, down to a tenth of the usual size."""
    sizes = np.abs(x[np.isfinite(x)]).astype(float)
    usual = min(np.median(sizes), 1.0) if sizes.size else 0.0
    return np.maximum(np.abs(x), 0.1 * (usual or 1.0))


def _check_direction(gradient, x, terms, rng):
    """False if the reference can't tell: it is not smooth or not finite here, or doesn't respond to so small a step."""
    direction = rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape) * _scale(x)
    before, here, after = (terms(x + step * direction) for step in (-REFERENCE_STEP, 0, REFERENCE_STEP))
    left, right = (here - before) / REFERENCE_STEP, (after - here) / REFERENCE_STEP
    size, rounding = np.linalg.norm(left), 1e-15 / REFERENCE_STEP * np.linalg.norm(here[left != 0])
    if not (
        rounding / REFERENCE_TOLERANCE < size < np.inf
        and np.linalg.norm(right - left) <= REFERENCE_TOLERANCE * size / 10
    ):
        return False
    got, want = gradient * direction, (left + right).sum() / 2
    slack = REFERENCE_TOLERANCE * max(size, np.linalg.norm(got.ravel()))
    assert np.isfinite(slack), "the gradient is not finite"
    assert abs(got.sum() - want) <= slack, f"along a random direction the slope is {want}, not {got.sum()}"
    return True


def _check_items(gradient, x, terms, rng):
    here, steps = terms(x), OPERATOR_STEP * _scale(x)
    usable = np.isfinite(here)
    for item in {np.abs(gradient).argmax(), *rng.permutation(x.size)[:SAMPLES]}:
        slopes = []
        for sign in (-1, 1):
            moved = x.copy()
            moved.flat[item] += sign * steps.flat[item]
            slopes.append((terms(moved) - here) / (float(moved.flat[item]) - float(x.flat[item])))
        slopes = np.array(slopes)
        if not (usable.all() or np.isfinite(gradient.flat[item])) or not np.isfinite(slopes[:, usable]).all():
            continue  # at the edge of the domain, or mixed with what is past it
        if not usable.all() and not slopes[:, usable].any():
            continue  # it may feed only outputs that aren't finite
        slopes = slopes[:, usable]
        moving = slopes.any(axis=0)
        felt = here[usable][moving] if moving.any() else here[usable]
        rounding = 8 * np.finfo(x.dtype).eps * np.linalg.norm(felt) / steps.flat[item]
        slack = rounding + OPERATOR_TOLERANCE * max(np.linalg.norm(slopes[0]), usual_size(gradient))
        low, high, got = slopes.min(axis=0).sum(), slopes.max(axis=0).sum(), gradient.flat[item]
        assert low - slack <= got <= high + slack, f"item {item} has a slope from {low} to {high}, not {got}"
