import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i64, run, run_all


def lars(param, grad, expected, lr_max=10, **arguments):
    return Case("Lars", [param, grad, f32([0.25]), f32([3]), f32([lr_max])], expected, **arguments)


def unclipped(param, grad, weight_decay, trust, lr_max):
    return trust / (np.linalg.norm(grad) / np.linalg.norm(param) + weight_decay + 0.5)


WARMUP = {"start_warmup_multiplier": 0.2, "constant_warmup_num_iter": 3, "linear_warmup_num_iter": 4}

# A policy, its arguments, and its value at some iterations.
SCHEDULES = [
    ("fixed", {}, {0: 1, 2**62: 1}),
    ("step", {"stepsize": 10, "gamma": 0.5}, {0: 1, 9: 1, 10: 0.5, 35: 0.125}),
    ("exp", {"gamma": 0.5}, {0: 1, 3: 0.125, 10**6: 0}),
    ("inv", {"gamma": 0.5, "power": 2.0}, {0: 1, 6: 1 / 16}),
    ("poly", {"max_iter": 10, "power": 2.0}, {0: 1, 5: 0.25, 10: 0, 30: 0}),
    ("gate", {"num_iter": 4, "multiplier_2": 0.25}, {3: 1, 4: 0.25}),
    ("alter", {"active_period": 2, "inactive_period": 3}, {0: 1, 1: 1, 2: 0, 4: 0, 5: 1}),
    ("alter", {"active_period": 2, "inactive_period": 3, "active_first": False}, {0: 0, 2: 0, 3: 1, 4: 1, 5: 0}),
    (
        "hill",
        {"num_iter": 4, "start_multiplier": 0.2, "gamma": 1.0, "power": 1.0, "end_multiplier": 0.1},
        {0: 0.2, 2: 0.6, 4: 1, 7: 0.25, 99: 0.1},
    ),
    (
        "slope",
        {"num_iter_1": 10, "multiplier_1": 1.0, "num_iter_2": 20, "multiplier_2": 0.5},
        {9: 1, 10: 1, 14: 0.8, 30: 0.5},
    ),
    ("constantWarmup", {"num_iter": 4}, {3: 0.5, 4: 1}),
    ("linearWarmup", {"num_iter": 4, "start_multiplier": 0.2}, {0: 0.2, 3: 0.8, 4: 1, 9: 1}),
    ("linearWarmup", {}, {0: 1}),
    ("pieceWarmup", {"m1": 0.1, "n1": 2, "m2": 0.2, "n2": 5}, {1: 0.1, 2: 0.2, 4: 0.2, 5: 0.5}),
    ("constantThenLinearWarmup", WARMUP, {2: 0.2, 3: 0.2, 5: 0.6, 7: 1, 99: 1}),
    ("constantThenLinearWarmup", {}, {5: 0.1, 15_000_000: 0.55}),
    ("cyclical", {"stepsize": 4, "max_lr": 6.0, "decay": 0.5}, {0: 1, 2: 2, 4: 3, 7: 1.5, 8: 1, 12: 2}),
    ("cyclical", {"stepsize": 4}, {4: 0.0025}),
    ("cosine", {}, {0: 0.5, 25: 0.3, 50: 0.495}),
    (
        "cosine",
        {"min_lr": 0.2, "max_lr": 1.0, "period": 4, "t_mult": 3.0, "lr_shrink": 0.5},
        {0: 1, 2: 0.6, 4: 0.5, 10: 0.3, 16: 0.25, 484: 1 / 32},
    ),
    ("compositeCyclical", WARMUP | {"cyclical_max_lr": 6.0, "cyclical_step_size": 2}, {5: 0.6, 7: 1, 9: 3, 13: 3}),
    ("compositeCyclical", WARMUP, {1_000_007: 0.025}),
    ("compositeCosine", WARMUP, {5: 0.6, 7: 0.5, 32: 0.3, 57: 0.495}),
    (
        "compositeCosine",
        WARMUP | {"cosine_min_lr": 0.0, "cosine_max_lr": 1.0, "cosine_period": 2, "cosine_t_mult": 2.0},
        {8: 0.5, 11: 0.495},
    ),
    (
        "composite",
        {"sub_policy_num_iters": [2, 3, 1], "sub_policy_0_policy": "fixed", "sub_policy_0_lr_scale": 3.0}
        | {"sub_policy_1_policy": "gate", "sub_policy_1_num_iter": 9, "sub_policy_1_multiplier_1": 0.5}
        | {"sub_policy_1_multiplier_2": 7.0, "sub_policy_2_policy": "exp", "sub_policy_2_gamma": 0.5},
        {0: 3, 2: 3, 3: 0.5, 5: 0.5, 6: 1 / 64, 10: 1 / 1024},
    ),
]


def refused(pattern, **arguments):
    return Refusal("LearningRate", [i64([1])], pattern, **{"base_lr": 1.0} | arguments)


CASES = [
    lars(floats(70, 70), floats(70, 70, seed=1), unclipped),
    lars(f32([3e25, 4e25]), f32([6e25, 8e25]), unclipped),
    lars(f32([3, 4]), f32([0, 5]), f32([1.5]), offset=0.75),
    lars(f32([3, 4]), f32([0, 5]), f32([0.5]), lr_max=0.5),
    lars(f32([3, 4]), f32([0, 5]), f32([4]), lr_min=4.0),
    lars(f32([3, 4]), f32([0, 5e6]), f32([0.02])),
    lars(f32([0, 0]), f32([0, 0]), f32([1])),
    lars(f32([0, 0]), f32([1, 0]), f32([0.5]), lr_max=0.5),
    Refusal("Lars", [floats(2), floats(1), f32(1), f32(1), f32(1)], "must have 2 items"),
    *(
        Case("LearningRate", [i64([max(values)])], f32(2 * values[max(values)]), base_lr=2.0, policy=policy, **more)
        for policy, more, values in SCHEDULES
    ),
    refused("no policy 'steps'", policy="steps"),
    refused("needs a positive stepsize", policy="step"),
    refused("needs a positive max_iter", policy="poly"),
    refused("needs active_period", policy="alter"),
    refused("base_lr that is not 0", policy="cyclical", stepsize=1, base_lr=0.0),
    refused("'sub_policy_0_policy' is required", policy="composite", sub_policy_num_iters=[1]),
    refused("cannot be a composite", policy="composite", sub_policy_num_iters=[1], sub_policy_0_policy="composite"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(("policy", "arguments", "values"), SCHEDULES, ids=[row[0] for row in SCHEDULES])
def test_schedule(policy, arguments, values):
    for iteration, value in values.items():
        (rate,) = run("LearningRate", [i64([iteration])], base_lr=-2.0, policy=policy, **arguments)
        assert_same(rate, f32(-2 * value))
