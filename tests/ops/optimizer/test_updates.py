"""Each rule is written once, on rows; `dense` and `sparse` make cases of it."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, names, prepared, run, run_all

import caffe_lite
from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import make_operator

LR, ITERATION = f32([-0.3]), i64([3])
INDICES = i64([4, 0, 4, 2])


def adagrad(param, moment, grad, lr, epsilon=1e-5, decay=1, weight_decay=0):
    grad = grad + weight_decay * param
    moment = decay * moment + grad**2
    rate = lr / (np.sqrt(moment) + epsilon)
    return param + rate * grad, moment, rate, rate * grad


def row_adagrad(param, row_moment, grad, lr, counter=0, epsilon=1e-5, weight_decay=0, counter_halflife=-1):
    grad = grad + weight_decay * (counter_halflife / counter if counter > 0 < counter_halflife else 1) * param
    row_moment = row_moment + np.mean(grad**2)
    return param + lr * grad / (np.sqrt(row_moment) + epsilon), row_moment


def adadelta(param, moment, moment_delta, grad, lr, epsilon=1e-5, decay=0.95):
    moment = decay * moment + (1 - decay) * grad**2
    step = grad * np.sqrt((moment_delta + epsilon) / (moment + epsilon))
    return param + lr * step, moment, decay * moment_delta + (1 - decay) * step**2


def adam(param, moment1, moment2, grad, lr, t, beta1=0.9, beta2=0.999, epsilon=1e-5, enableRAdam=False):
    beta1, beta2, t = float(np.float32(beta1)), float(np.float32(beta2)), t + 1
    moment1 = beta1 * moment1 + (1 - beta1) * grad
    moment2 = beta2 * moment2 + (1 - beta2) * (grad**2 if np.ndim(moment2) else np.mean(grad**2))
    step, adaptive = moment1 / (1 - beta1**t), np.sqrt(1 - beta2**t) / (np.sqrt(moment2) + epsilon)
    if enableRAdam:
        limit = 2 / (1 - beta2) - 1
        rho = limit - 2 * t * beta2**t / (1 - beta2**t)
        adaptive = 1 if rho < 5 else adaptive * np.sqrt((rho - 4) * (rho - 2) * limit / (limit - 4) / (limit - 2) / rho)
    return param + lr * step * adaptive, moment1, moment2, step * adaptive


def decay_adagrad(param, moment1, moment2, grad, lr, t, beta1=0.9, weight_decay=0, bias_correction_first=True):
    moment1, moment2 = beta1 * moment1 + (1 - beta1) * grad, moment2 + grad**2
    bias = 1 - beta1 ** (t + 1) if bias_correction_first else 1
    return param + lr * (moment1 / bias / (np.sqrt(moment2) + 1e-5) + weight_decay * param), moment1, moment2


def ftrl(param, n_z, grad, alpha=0.005, beta=1, lambda1=0.001, lambda2=0.001):
    n = n_z[..., 0] + grad**2
    z = n_z[..., 1] + grad - (np.sqrt(n) - np.sqrt(n_z[..., 0])) / alpha * param
    param = np.where(abs(z) > lambda1, (lambda1 * np.sign(z) - z) / ((beta + np.sqrt(n)) / alpha + lambda2), 0)
    return param, np.stack([n, z], -1)


def momentum_sgd(grad, moment, lr, param=0, momentum=0, nesterov=False):
    new = momentum * moment + lr * grad
    step = (1 + momentum) * new - momentum * moment if nesterov else new
    return step, new, param - step


def rms_prop(grad, mean_squares, moment, lr, decay=0.9, momentum=0, epsilon=1e-5):
    mean_squares = decay * mean_squares + (1 - decay) * grad**2
    moment = momentum * moment + lr * grad / np.sqrt(mean_squares + epsilon)
    return moment, mean_squares, moment


def normalize(param, norm=1, use_max_norm=True):
    found = np.linalg.norm(param.astype(float))
    return (param if use_max_norm and found <= norm else param * (norm / (found + 1e-12)),)


def regularize(param, p=2, reg_lambda=1e-5):
    return (param * (1 - reg_lambda) if p == 2 else np.sign(param) * np.maximum(abs(param) - reg_lambda, 0),)


def clip(param, **bounds):
    return (np.clip(param, bounds.get("min", -np.inf), bounds.get("max", np.inf)),)


def operands(kind, shape, indices=INDICES, **given):
    """The operator's required inputs by name, and any optional ones that are given."""
    sparse = "indices" in registry.find(kind).inputs.split() or "ignored" in given
    known = {
        "param": floats(*shape),
        "grad": floats(*(indices.shape + shape[1:] if sparse else shape), seed=1),
        "indices": indices,
        "lr": LR,
        "iter": ITERATION,
        "seq_b": f32([1.5]),
        "row_moment": floats(shape[0], low=0.1),
        "n_z": floats(*shape, 2, low=0.1),
    } | given
    wanted = [name.rstrip("?") for name in registry.find(kind).inputs.split()]
    required = registry.find(kind).inputs.split()
    return {
        name: known[name] if name in known else floats(*shape, low=0.1, seed=2 + at)
        for at, name in enumerate(wanted)
        if name in required or name in given or (sparse and name == "indices")
    }


def dense(kind, rule, outputs, shape=(3, 7), given=None, **arguments):
    inputs = operands(kind, shape, **given or {}).values()
    return Case(kind, inputs, lambda *arrays: rule(*arrays, **arguments)[:outputs], **arguments)


def sparse(kind, rule, outputs, shape=(5, 19), indices=INDICES, given=None, tolerance=1e-5, **arguments):
    inputs = operands(kind, shape, indices, **given or {})
    written = [name.removeprefix("new_").rstrip("?") for name in registry.find(kind).outputs.split()][:outputs]

    def expected(*arrays):
        now = {name: array for name, array in zip(inputs, arrays) if name not in ("indices", "ignored")}
        now = {name: array.item() if name in ("lr", "iter") else array for name, array in now.items()}
        results = now | {name: np.zeros(inputs["grad"].shape) for name in written if name in ("grad", "step")}
        for at, row in np.ndenumerate(indices):
            picked = [a if np.isscalar(a) else a[at if name == "grad" else row] for name, a in now.items()]
            for name, value in zip(written, rule(*picked, **arguments)):
                results[name][at if name in ("grad", "step") else row] = value
        return tuple(results[name] for name in written)

    return Case(kind, inputs.values(), expected, tolerance=tolerance, **arguments)


def wngrad(param, seq_b, grad, lr, epsilon=1e-5):
    rate = lr / (seq_b + epsilon)
    return param + rate * grad, seq_b + np.sum(grad**2) / (seq_b + epsilon), rate, rate * grad


def sparse_wngrad(param, seq_b, indices, grad, lr):
    np.add.at(param, indices, lr / (seq_b + 0.5) * grad)
    return param, seq_b + np.sum(grad**2) / seq_b


def scatter_weighted_sum(table, weight, indices, *pairs):
    np.multiply.at(table, indices, weight)
    for slices, factor in zip(pairs[::2], pairs[1::2]):
        np.add.at(table, indices, factor * slices)
    return table


def sparse_storm(param, moment, squares, grad, indices, lr, momentum=10, beta=0.1):
    squares = squares + np.sum(grad**2)
    rate = lr.item() / np.cbrt(beta + squares.item())
    for row, own in zip(indices, grad):
        moment[row] = own + (1 - momentum * rate**2) * (moment[row] - own)
        param[row] += rate * moment[row]
    return param, moment, squares


def storm(param, moment, squares, grad, lr, **arguments):
    return sparse_storm(param, moment, squares, grad, range(len(param)), lr, **arguments)


def smart_decay(param, moment1, moment2, last_seen, indices, grad, lr, t):
    """By taking the missed steps one at a time."""
    for row, own in zip(indices, grad):
        gap, last_seen[row] = t.item() + 1 - last_seen[row], t.item() + 1
        moment2[row] = 0.75**gap * moment2[row] + 0.25 * own**2
        step = 0.5 * own + moment1[row] * (gap == 0)
        for _ in range(gap):
            moment1[row] *= 0.5
            step += moment1[row]
        moment1[row] += 0.5 * own
        param[row] += lr * step / (np.sqrt(moment2[row]) + 1e-5)
    return param, moment1, moment2, last_seen


def group_ftrl(param, n_z, grad, alpha=0.005, lambda1=0.001):
    n, z = np.moveaxis(ftrl(param, n_z, grad, alpha)[1], -1, 0)
    kept = np.maximum(1 - lambda1 * np.sqrt(len(z)) / np.linalg.norm(z, axis=0), 0)
    return -kept * z / ((1 + np.sqrt(n)) / alpha + 0.001), np.stack([n, z], -1)


def decayed_momentum(grad, moment, lr, param, weight_decay, **arguments):
    wide = [array.astype(float) for array in (grad, moment, param)]
    results = momentum_sgd(wide[0] + weight_decay * wide[2], wide[1], lr, wide[2], **arguments)
    return tuple(result.astype(grad.dtype) for result in results)


def yellow_fin(param, moment, lr, mu, window, mean, square, averages, grad, t, nesterov=False, zero_debias=True):
    def blend(old, new):
        return 0.75 * old + 0.25 * new

    t, squares = t.item(), np.sum(grad**2)
    _, moment, param = momentum_sgd(grad, moment, lr, param, mu, nesterov)
    window[(t - 1) % 3] = np.log(squares)
    mean, square, unbias = blend(mean, grad), blend(square, grad**2), 1 / (1 - 0.75**t * zero_debias)
    averages[:4] = blend(averages[:4], np.array([np.sqrt(squares), squares, min(window[:t]), max(window[:t])]))
    averages[4] = blend(averages[4], averages[0] / averages[1])
    if t > 1:
        least, greatest = np.exp(unbias * averages[2:4])
        p = (unbias * averages[4] * least) ** 2 / (2 * max(unbias * averages[1] - np.sum((unbias * mean) ** 2), 1e-6))
        root = 0.0
        for _ in range(100):  # Newton's method, for p * root = (1 - root) ** 3
            root -= (p * root - (1 - root) ** 3) / (p + 3 * (1 - root) ** 2)
        root = max(root, 1 - 2 / (np.sqrt(greatest / least) + 1))
        lr, mu = blend(lr, (1 - root) ** 2 / least), blend(mu, root**2)
    return param, moment, lr, mu, window, mean, square, averages


def tuned(t, **arguments):
    param, moment, mean, square, grad = floats(5, 3, 7)
    inputs = [param, moment, f32([0.1]), f32([0.5]), f32([1, 3, 2]), mean / 9, square, f32([2, 5, -1, 1, 0.4]), grad]
    expected = partial(yellow_fin, **arguments)
    return Case("YellowFin", [*inputs, i64([t])], expected, beta=0.75, curv_win_width=3, **arguments)


def adapted_rate(lr, grad, step, normalized):
    change = np.vdot(grad, step)
    return lr - 0.5 * (lr * change / np.linalg.norm(grad) / np.linalg.norm(step) if normalized else change)


def counted_rows(previous, counts, indices, t):
    for row in indices:
        counts[row], previous[row] = 1 + counts[row] * 0.5 ** ((t.item() - previous[row]) / 2), t.item()
    return previous, counts


def fused(rule, lookup, suffix="", width=19, indices=INDICES, lengths=(1, 0, 3), **arguments):
    """Against the lookup's gradient, and then the plain rule on each row."""
    weighted, bags = lookup == "WeightedSum", np.repeat(range(len(lengths)), lengths)
    rows, by_row = indices.max(initial=4) + 1, rule.startswith("Row")
    inputs = [floats(rows, width), floats(rows, *[width] * (not by_row), low=0.1), *[floats(len(indices))] * weighted]
    inputs += [indices, floats(len(lengths), width, seed=1), LR, i32(lengths)]

    def expected(param, moment, *others):
        *weights, indices, grad, lr, lengths = others
        factors = weights[0] if weighted else 1 / lengths[bags] ** (lookup == "Mean")
        weights_grad = [(param[indices] * grad[bags]).sum(1)] * weighted
        for row, own in zip(indices, grad[bags] * factors[:, None]):
            new = (row_adagrad if by_row else adagrad)(param[row], moment[row], own, lr.item(), **arguments)
            param[row], moment[row] = new[:2]
        return param, moment, *weights_grad

    return Case(f"{rule}FusedWithSparseLengths{lookup}Gradient{suffix}", inputs, expected, **arguments)


def refused(kind, pattern, given=None, **arguments):
    outputs = sum("?" not in name for name in registry.find(kind).outputs.split())
    return Refusal(kind, list(operands(kind, (5, 3), **given or {}).values()), pattern, outputs=outputs, **arguments)


COUNTER = {"counter": np.array([0.0, 1, 2, 3, 4])}
MANY = integers(1500, below=300)

SQUARES, SEEN = {"grad_sq_sum": f32([0.5])}, {"last_seen": i64([0, 1, 3, 0, 1])}
HALVES = {name: floats(3, 7, dtype=np.float16, seed=len(name)) for name in ("grad", "moment", "param")}
LOOKUPS = list(product(["SparseAdagrad", "RowWiseSparseAdagrad"], ["Sum", "Mean", "WeightedSum"]))
BAGS = [floats(5, 3), floats(5, 3, low=0.1), INDICES, floats(2, 3), LR]

CASES = [
    *(fused(*kind) for kind in LOOKUPS),
    *(fused(*kind, "Approx", width=3, weight_decay=0.2, epsilon=0.1) for kind in LOOKUPS),
    *(fused("RowWiseSparseAdagrad", "Mean", "", width, MANY[:70] % 9, [30, 40]) for width in (32, 64)),
    fused("SparseAdagrad", "WeightedSum", indices=i32([]), lengths=[0, 0]),
    Refusal("SparseAdagradFusedWithSparseLengthsSumGradient", [*BAGS, i32([1, 2])], "sum to 3", outputs=2),
    Refusal("SparseAdagradFusedWithSparseLengthsSumGradient", [*BAGS, i32([4])], "must have 3 items", outputs=2),
    dense("Storm", storm, 3, (2500,), given=SQUARES, momentum=2.0, beta=0.5),
    Case("SparseStorm", operands("SparseStorm", (5, 19), **SQUARES).values(), sparse_storm),
    Case(
        "SmartDecaySparseAdam",
        operands("SmartDecaySparseAdam", (5, 19), **SEEN).values(),
        smart_decay,
        beta1=0.5,
        beta2=0.75,
    ),
    refused("SmartDecaySparseAdam", "last seen at step 9, but this is step 4", {"last_seen": i64([9] * 5)}),
    dense("GFtrl", group_ftrl, 2, (3, 4, 9), alpha=0.5, lambda1=0.7),
    dense("GFtrl", group_ftrl, 2, (6,), given={"lr": f32(0.2)}),
    dense("FP32MomentumSGDUpdate", decayed_momentum, 3, momentum=0.9, nesterov=True, weight_decay=0.1),
    Case(
        "FP16MomentumSGDUpdate",
        operands("FP16MomentumSGDUpdate", (3, 7), **HALVES).values(),
        partial(decayed_momentum, momentum=0.5, weight_decay=0.25),
        tolerance=1e-3,
        momentum=0.5,
        weight_decay=0.25,
    ),
    tuned(1),
    tuned(2, nesterov=True),
    tuned(5, zero_debias=False),
    *(
        Case(
            "LearningRateAdaption",
            [LR, floats(2500), floats(2500, seed=1)],
            partial(adapted_rate, normalized=normalized),
            lr_alpha=0.5,
            normalized_lr_adaption=normalized,
        )
        for normalized in (False, True)
    ),
    *(
        Case("WeightScale", [f32([8, -4]), i64([t])], f32([8, -4]) * factor, stepsize=3, upper_bound_iter=9, scale=0.5)
        for t, factor in [(2, 0.5), (3, 1), (5, 0.5), (8, 1)]
    ),
    Case("RowWiseCounter", [*SEEN.values(), *COUNTER.values(), INDICES, ITERATION], counted_rows, counter_halflife=2),
    Case("RowWiseCounter", [i64([1]), np.ones(1), i32([0]), ITERATION], (i64([1]), np.ones(1))),
    *(sparse("RowWiseSparseAdagrad", row_adagrad, 2, (300, width), MANY[:100]) for width in (32, 64)),
    dense("Adagrad", adagrad, 2),
    dense("Adagrad", adagrad, 3, (5000,), epsilon=0.3),
    dense("Adagrad", adagrad, 4, decay=0.8, weight_decay=0.1),
    sparse("SparseAdagrad", adagrad, 2, weight_decay=0.1),
    sparse("SparseAdagrad", adagrad, 2, (5,), i32([[1, 3], [3, 0]])),
    sparse("SparseAdagrad", adagrad, 2, indices=i32([])),
    sparse("SparseAdagrad", adagrad, 2, (300, 40), MANY),
    sparse("RowWiseSparseAdagrad", row_adagrad, 2, (5, 3, 15)),
    sparse("RowWiseSparseAdagrad", row_adagrad, 2, (5, 45), given=COUNTER, weight_decay=0.2, counter_halflife=3),
    sparse("RowWiseSparseAdagrad", row_adagrad, 2, given=COUNTER, weight_decay=0.2),
    dense("Adadelta", adadelta, 3),
    sparse("SparseAdadelta", adadelta, 3, epsilon=0.1, decay=0.5),
    dense("Adam", adam, 3),
    dense("Adam", adam, 4, (4100,), beta1=0.5, beta2=0.7, epsilon=0.1),
    sparse("SparseAdam", adam, 3),
    sparse("SparseAdam", adam, 4, beta2=0.9, enableRAdam=True),
    sparse("SparseAdam", adam, 4, given={"iter": i64([20])}, beta2=0.9, epsilon=0.5, enableRAdam=True),
    sparse("RowWiseSparseAdam", adam, 3),
    sparse("RowWiseSparseAdam", adam, 4, beta1=0.5, beta2=0.7),
    dense("DecayAdagrad", decay_adagrad, 3, weight_decay=0.2),
    dense("DecayAdagrad", decay_adagrad, 3, beta1=0.5, bias_correction_first=False),
    dense("Ftrl", ftrl, 2, (2500,), alpha=0.5, lambda1=0.4),
    dense("Ftrl", ftrl, 2, given={"lr": f32(0.2)}, beta=0.3, lambda2=0.2),
    sparse("SparseFtrl", ftrl, 2),
    dense("MomentumSGD", momentum_sgd, 2, momentum=0.9),
    dense("MomentumSGD", momentum_sgd, 2, momentum=0.9, nesterov=True),
    dense("MomentumSGDUpdate", momentum_sgd, 3, momentum=0.9, nesterov=True),
    sparse("SparseMomentumSGDUpdate", momentum_sgd, 3, momentum=0.9),
    dense("RmsProp", rms_prop, 3),
    dense("RmsProp", rms_prop, 3, decay=0.5, momentum=0.3, epsilon=0.1),
    *(dense("Wngrad", wngrad, outputs, (4100,), epsilon=0.5) for outputs in (2, 3, 4)),
    Case("SparseWngrad", operands("SparseWngrad", (5, 19)).values(), sparse_wngrad, epsilon=0.5),
    Case("SparseWngrad", [f32([1]), f32([0]), i32([]), f32([]), LR], (f32([1]), f32([0]))),
    sparse("SparseNormalize", normalize, 1, (5, 3), norm=0.9),
    sparse("SparseNormalize", normalize, 1, given={"ignored": floats(4, 19)}, norm=5.0, use_max_norm=False),
    Case("SparseNormalize", [f32([[0, 0]]), i32([0])], f32([[0, 0]]), use_max_norm=False),
    sparse("Float16SparseNormalize", normalize, 1, given={"param": floats(5, 19, dtype=np.float16)}, tolerance=1e-3),
    sparse("SparseLpRegularizer", regularize, 1, reg_lambda=0.25),
    sparse("SparseLpRegularizer", regularize, 1, p=1.0, reg_lambda=0.25),
    dense("EnsureClipped", clip, 1, min=-0.2, max=0.3),
    sparse("EnsureClipped", clip, 1, given={"ignored": floats(4, 19)}, min=0.0),
    Case("ClipTensorByScaling", [f32([8, -4]), f32(4)], f32([4, -2]), threshold=2.0),
    Case("ClipTensorByScaling", [f32([8, -4]), f32(1)], f32([8, -4]), threshold=2.0),
    Case("ClipTensorByScaling", [f32([8, -4]), f32(4), f32([0.5])], f32([2, -1]), threshold=2.0),
    *(
        Case(
            "ScatterWeightedSum",
            [floats(5, 9, dtype=dtype), f32(weight), INDICES, floats(4, 9, dtype=dtype), LR]
            + [floats(4, 9, dtype=dtype, seed=1), f32(2)] * more,
            scatter_weighted_sum,
        )
        for dtype, weight, more in [(np.float32, 1, 0), (np.float32, 0.5, 1), (np.float64, 0.5, 1)]
    ),
    refused("Adagrad", "must have 15 items, like 'in0'", {"grad": floats(14)}),
    refused("Adagrad", "must have 1 item", {"lr": f32([])}),
    refused("Adam", "the iteration, -1, is negative", {"iter": i64([-1])}),
    refused("Adadelta", "decay must be between", decay=1.0),
    refused("SparseAdagrad", "must have 12 items: a row of 'in0'", {"grad": floats(3, 3)}),
    refused("RowWiseSparseAdagrad", "one a row", {"row_moment": floats(5, 3)}),
    refused("RowWiseSparseAdagrad", "needs the counter", counter_halflife=2),
    refused("Ftrl", "two for each", {"n_z": floats(5, 3)}),
    refused("Ftrl", "both as an argument and as an input", {"lr": LR}, alpha=0.1),
    refused("SparseLpRegularizer", "p must be 1 or 2", p=3.0),
    refused("SparseNormalize", "must not be negative", norm=-1.0),
    Refusal("ClipTensorByScaling", [floats(2), f32(1)], "threshold must be given"),
    Refusal("ScatterWeightedSum", [floats(2), LR, i32([0]), floats(1), LR, floats(1)], "needs a weight"),
]

test_case = run_all(CASES)

SPARSE = {
    case.kind: case
    for case in reversed(CASES)
    if isinstance(case, Case) and any(array.shape == INDICES.shape and array.dtype == np.int64 for array in case.inputs)
}


def in_place(kind, arrays, outputs, **arguments):
    sources, replaced = names("in", len(arrays)), registry.find(kind).in_place or registry.find(kind).updates
    targets = [sources[replaced[at]] if at in replaced else f"out{at}" for at in range(outputs)]
    return prepared(make_operator(kind, sources, targets, arguments), arrays)


@pytest.mark.parametrize("wrong", [-1, 5, 2**40])
@pytest.mark.parametrize("kind", SPARSE)
def test_a_bad_index_changes_nothing(kind, wrong):
    case = SPARSE[kind]
    arrays = [i64([4, 0, 2, wrong]) if np.array_equal(array, INDICES) else array for array in case.inputs]
    workspace, net = in_place(kind, arrays, len(case.expected()), **case.arguments)
    with pytest.raises(RuntimeError, match=f"index {wrong} is out of range for 5 rows"):
        net.run()
    for name, array in zip(names("in", len(arrays)), arrays):
        assert_same(workspace.fetch(name), array, 0)


def test_the_number_of_indices_may_change_between_runs():
    inputs = operands("SparseAdagrad", (5, 19))
    workspace, net = in_place("SparseAdagrad", list(inputs.values()), 2)
    param, moment = inputs["param"], inputs["moment"]
    for count in (4, 0, 9):
        indices, grad = integers(count, below=5, dtype=np.int64), floats(count, 19)
        workspace.feed("in2", indices)
        workspace.feed("in3", grad)
        net.run()
        param, moment = run("SparseAdagrad", [param, moment, indices, grad, LR], 2)
        assert_same(workspace.fetch("in0"), param, 0)


@pytest.mark.parametrize(
    "kind", ["SparseAdam", "RowWiseSparseAdam", "RowWiseSparseAdagrad", "SparseWngrad", "Wngrad", "GFtrl"]
)
def test_threads_do_not_change_the_result(kind):
    arrays = list(operands(kind, (300, 300), MANY).values())
    before, results = caffe_lite.get_num_threads(), []
    try:
        for threads in (1, 3):
            caffe_lite.set_num_threads(threads)
            results.append(run(kind, arrays, 4 if "Adam" in kind else 2))
    finally:
        caffe_lite.set_num_threads(before)
    for one, several in zip(*results):
        assert_same(several, one, 0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
@pytest.mark.parametrize(("kind", "shape"), [("SparseAdagrad", (9, 4)), ("RowWiseSparseAdagrad", (9,))])
def test_a_moment_of_other_numbers_becomes_float32(kind, shape, dtype):
    def two_steps(moment):
        definition = make_operator(kind, ["param", "moment", "indices", "grad", "lr"], ["param", "moment"])
        workspace, net = prepared(definition, [floats(9, 4), moment, np.array([7, 2]), floats(2, 4), f32([-0.1])])
        net.run(2)
        return workspace.fetch("param"), workspace.fetch("moment")

    for got, want in zip(two_steps(np.full(shape, 3, dtype)), two_steps(np.full(shape, 3, np.float32))):
        assert_same(got, want, 0)
