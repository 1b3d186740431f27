"""The loss is sum(w * x), so that each run's gradient is the x that was fed."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
from harness import assert_same, integers
from linear_models import GRADIENTS, START, begin, history, linear_model, step

from caffe_lite.ops.engines.owned_state import stem_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, core, model_helper, optimizer, rnn_cell, utils, workspace
from caffe_lite.python.modeling.gradient_clipping import GradientClipping
from caffe_lite.python.modeling.initializers import PseudoFP16Initializer
from caffe_lite.python.optimizer_context import UseOptimizer

# Each reference gives the change of w from w, its gradient, the step's number from 1, and a state that starts as zeros.


def nesterov(w, g, t, s):
    s[0] = 0.9 * s[0] + 0.1 * g
    return -(0.1 * g + 0.9 * s[0])


def momentum(w, g, t, s):
    s[0] = 0.9 * s[0] + 0.1 * g
    return -s[0]


def adagrad(w, g, t, s):
    s[0] += (g + 0.5 * w) ** 2
    return -0.1 * (g + 0.5 * w) / (np.sqrt(s[0]) + 1e-4)


def row_adagrad(w, g, t, s):
    s[0] += (g**2).mean(1, keepdims=True)
    return -0.1 * g / (np.sqrt(s[0]) + 1e-4)


def adam(w, g, t, s):
    s[0], s[1] = 0.9 * s[0] + 0.1 * g, 0.999 * s[1] + 0.001 * g**2
    return -0.1 * s[0] / (1 - 0.9**t) / np.sqrt(s[1] / (1 - 0.999**t))


def adadelta(w, g, t, s):
    s[0] = 0.95 * s[0] + 0.05 * g**2
    change = g * np.sqrt((s[1] + 1e-4) / (s[0] + 1e-4))
    s[1] = 0.95 * s[1] + 0.05 * change**2
    return -0.1 * change


def rms_prop(w, g, t, s):
    s[0] = 0.9 * s[0] + 0.1 * g**2
    return -0.1 * g / np.sqrt(s[0] + 1e-5)


def rms_prop_with_momentum(w, g, t, s):
    s[1] = 0.9 * s[1] + rms_prop(w, g, t, s)
    return s[1]


def radam(w, g, t, s):
    change, limit = adam(w, g, t, s), 2 / 0.001 - 1
    span = limit - 2 * t * 0.999**t / (1 - 0.999**t)
    if span < 5:
        return -0.1 * s[0] / (1 - 0.9**t)
    return change * np.sqrt((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span))


def decay_adagrad(w, g, t, s):
    s[0] += g**2
    return -0.1 * (g / (np.sqrt(s[0]) + 0.1) + 0.5 * w)


def with_decay(rule):
    return lambda w, g, t, s: rule(w, g + 0.5 * w, t, s)


def wngrad(w, g, t, s):
    b = 2 + s[0, 0, 0]
    s[0] += (g**2).sum() / b
    return -0.1 * g / b


def ftrl(w, g, t, s):
    s[1] += g - (np.sqrt(s[0] + g**2) - np.sqrt(s[0])) / 0.1 * w
    s[0] += g**2
    return -np.sign(s[1]) * np.maximum(abs(s[1]) - 0.2, 0) / ((1 + np.sqrt(s[0])) / 0.1) - w


def storm(w, g, t, s):
    s[0] += (g**2).sum()
    rate = 0.1 / np.cbrt(0.11 + s[0])
    s[1] = g + (1 - 10 * rate**2) * (s[1] - g)
    return -rate * s[1]


def unbiased_adam(w, g, t, s):
    """Smart decay. Its first step makes up for a missed one, in which the moments were still zeros."""
    s[0], s[1] = 0.9 * s[0] + 0.1 * g, 0.999 * s[1] + 0.001 * g**2
    return -0.1 * s[0] / np.sqrt(s[1])


def counted_adagrad(w, g, t, s):
    change = row_adagrad(w, g + 0.5 * w * (2 / s[1] if t > 1 else 1), t, s)
    s[1] = 1 + s[1] * 0.5**0.5
    return change


def scaled_adagrad(w, g, t, s):
    factor = 0.5 if t in (1, 3) else 1
    new = w + adagrad(w, g, t, s)
    s[0] *= factor
    return factor * new - w


def group_ftrl(w, g, t, s):
    ftrl(w, g, t, s)
    return -s[1] * np.maximum(1 - 0.4 / np.linalg.norm(s[1], axis=0), 0) / ((1 + np.sqrt(s[0])) / 0.1) - w


def lars(w, g, t, s):
    return -0.1 * g / (np.linalg.norm(g) / np.linalg.norm(w) + 0.5)


def decayed_sgd(model):
    optimizer.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, 0.1)


def clipped_sgd(method, **settings):
    def build(model):
        GradientClipping(method, **settings)(model.net, grad_map=model.param_to_grad)
        optimizer.build_sgd(model, 1)

    return build


BOTH, DENSE, SPARSE = (False, True), (False,), (True,)
RULES = {
    "step": (
        lambda m: optimizer.build_sgd(m, 1, policy="step", stepsize=2, gamma=0.5),
        lambda w, g, t, s: -(0.5 ** (t // 2)) * g,
        BOTH,
    ),
    "clipped": (
        lambda m: optimizer.build_sgd(m, 0.1, max_gradient_norm=2),
        lambda w, g, t, s: -0.1 * g * min(1, 2 / np.linalg.norm(g)),
        BOTH,
    ),
    "by value": (clipped_sgd("by_value", clip_min=-0.2, clip_max=0.3), lambda w, g, t, s: -g.clip(-0.2, 0.3), BOTH),
    "by norm": (clipped_sgd("by_norm", clip_threshold=2), lambda w, g, t, s: -g * min(1, 2 / np.linalg.norm(g)), BOTH),
    "by relative norm": (
        clipped_sgd("by_norm", clip_norm_type="l1_norm", use_parameter_norm=True),
        lambda w, g, t, s: -g * min(1, 0.1 * abs(w).sum() / abs(g).sum()),
        DENSE,
    ),
    "clipped, by position": (
        lambda m: optimizer.build_wngrad(m, 0.1, None, 1e-3, moment_init=2),
        lambda w, g, t, s: wngrad(w, g, t, s) * 1e-3 / np.linalg.norm(g),
        DENSE,
    ),
    "weight decay": (decayed_sgd, lambda w, g, t, s: -0.1 * (g + 0.5 * w), DENSE),
    "nesterov": (lambda m: optimizer.build_sgd(m, 0.1, momentum=0.9), nesterov, BOTH),
    "momentum": (lambda m: optimizer.build_sgd(m, 0.1, momentum=0.9, nesterov=False), momentum, BOTH),
    "lars": (lambda m: optimizer.build_sgd(m, 0.1, lars=0.5), lars, DENSE),
    "adagrad": (lambda m: optimizer.build_adagrad(m, 0.1, weight_decay=0.5), adagrad, BOTH),
    "row adagrad": (lambda m: optimizer.build_adagrad(m, 0.1, rowWise=True), row_adagrad, SPARSE),
    "adam": (lambda m: optimizer.build_adam(m, 0.1, epsilon=0.0), adam, BOTH),
    "adadelta": (lambda m: optimizer.build_adadelta(m, 0.1), adadelta, BOTH),
    "rms prop": (lambda m: optimizer.build_rms_prop(m, 0.1), rms_prop, DENSE),
    "rms prop, momentum": (lambda m: optimizer.build_rms_prop(m, 0.1, momentum=0.9), rms_prop_with_momentum, DENSE),
    "adam, rectified": (lambda m: optimizer.build_adam(m, 0.1, epsilon=0.0, enableRAdam=True), radam, BOTH),
    "decay adagrad": (lambda m: optimizer.build_decay_adagrad(m, 0.1, weight_decay=0.5), decay_adagrad, BOTH),
    "nesterov, decay": (
        lambda m: optimizer.build_sgd(m, 0.1, momentum=0.9, weight_decay=0.5),
        with_decay(nesterov),
        BOTH,
    ),
    "adam, decay": (lambda m: optimizer.build_adam(m, 0.1, epsilon=0.0, weight_decay=0.5), with_decay(adam), BOTH),
    "adadelta, decay": (lambda m: optimizer.build_adadelta(m, 0.1, weight_decay=0.5), with_decay(adadelta), BOTH),
    "rms prop, decay": (lambda m: optimizer.build_rms_prop(m, 0.1, weight_decay=0.5), with_decay(rms_prop), DENSE),
    "wngrad, decay": (
        lambda m: optimizer.build_wngrad(m, 0.1, moment_init=2, weight_decay=0.5),
        with_decay(wngrad),
        BOTH,
    ),
    "clipped, decay": (
        lambda m: optimizer.build_sgd(m, 0.1, max_gradient_norm=2, weight_decay=0.5),
        with_decay(lambda w, g, t, s: -0.1 * g * min(1, 2 / np.linalg.norm(g))),
        BOTH,
    ),
    "wngrad": (lambda m: optimizer.build_wngrad(m, 0.1, moment_init=2), wngrad, BOTH),
    "ftrl": (lambda m: optimizer.build_ftrl(m, alpha=0.1, beta=1, lambda1=0.2), ftrl, BOTH),
}


@pytest.mark.parametrize(("name", "sparse"), [(name, sparse) for name, rule in RULES.items() for sparse in rule[2]])
def test_an_optimizer_follows_its_formula(name, sparse):
    build, reference, _ = RULES[name]
    build(model := linear_model(sparse))
    w, state = START.astype(float), np.zeros((2, *START.shape))
    first = 2 if name.startswith("adam") else 1  # as in Caffe2, the count is raised before Adam adds 1 to it
    for t, (g, got) in enumerate(zip(GRADIENTS.astype(float), history(model, sparse)), first):
        w = w + reference(w, g, t, state)
        assert_same(got, w, 1e-4)


def test_a_subclass_keeps_what_it_sets_before_its_base_does():
    class Own(optimizer.Optimizer):
        def __init__(self):
            self.policy = "step"
            super().__init__()

    assert Own().policy == "step"


def test_a_half_parameter_gathers_steps_that_it_could_not_hold():
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    w = model.create_param("w", [1], PseudoFP16Initializer("ConstantFill", value=1.0))
    model.AddGradientOperators([model.HalfToFloat(w, "y")])
    optimizer.build_multi_precision_sgd(model, 2**-14)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 64)
    assert workspace.FetchBlob(w) == np.float16(1 - 2**-8)


def test_a_half_parameter_decays_in_its_copy():
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    w = model.create_param("w", [1], PseudoFP16Initializer("ConstantFill", value=2.0), "WEIGHT")
    model.AddGradientOperators([model.HalfToFloat(w, "y")])
    optimizer.build_multi_precision_sgd(model, 0.25, weight_decay=0.5)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob(w) == 1.5


def changed_by(model, **inputs):
    """The parameters that a step changes, with the inputs given."""
    workspace.RunNetOnce(model.param_init_net)
    for name, value in inputs.items():
        workspace.FeedBlob(name, value)
    for param in model.params:
        workspace.FeedBlob(param, np.ones_like(workspace.FetchBlob(param)))
    workspace.RunNetOnce(model.net)
    return {str(param) for param in model.params if (workspace.FetchBlob(param) != 1).any()}


@pytest.mark.parametrize("keyword", BOTH)
def test_every_weight_decays_and_no_bias(keyword):
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    hidden = rnn_cell.LSTM(model, "x", None, None, 3, 2, "lstm")[0]
    model.AddGradientOperators([model.Scale(hidden, "loss", scale=0.0)])
    if not keyword:
        optimizer.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, 0.1, weight_decay=0.5 * keyword)
    assert changed_by(model, x=GRADIENTS) == {"lstm/i2h_w", "lstm/gates_t_w"}


def test_untagged_parameters_decay_unless_they_are_vectors():
    workspace.ResetWorkspace()
    model, adam = model_helper.ModelHelper(), optimizer.AdamOptimizer(weight_decay=0.5)
    for name, shape in {"matrix": [2, 2], "vector": [2]}.items():
        model.AddParameter(param := model.param_init_net.XavierFill([], name, shape=shape))
        adam(model.net, model.param_init_net, param, model.net.ConstantFill(param, value=0.0))
    assert changed_by(model) == {"matrix"}


def test_only_the_given_parameters_are_updated():
    optimizer.build_adagrad(model := two_layers(), 0.1, parameters=["a_b", "b_w"])
    assert changed_by(model, x=START) == {"a_b", "b_w"}


def test_a_rate_that_is_scaled_holds_for_later_parameters():
    workspace.ResetWorkspace()
    net, sgd = core.Net("net"), optimizer.SgdOptimizer(1)
    init_net, grad = core.Net("init"), net.Const([1.0])
    sgd.add_lr_multiplier(net.Const([2.0]))
    for name in "ab":
        sgd(net, init_net, init_net.Const([0.0], name), grad)
        sgd.scale_learning_rate(0.25)
    workspace.RunNetOnce(init_net)
    workspace.RunNetOnce(net)
    assert workspace.FetchBlobs(["a", "b"]) == [-2, -0.5]


@pytest.mark.parametrize("method", ["by_value", "by_norm"])
def test_a_row_that_is_named_twice_is_clipped_as_its_sum(method):
    ids, dense = np.int32([[1, 3], [1, 1]]), np.zeros_like(START)
    np.add.at(dense, ids.ravel(), GRADIENTS[0])
    clipped_sgd(method, clip_min=-0.2, clip_max=0.2)(model := linear_model(sparse=True))
    begin(model)
    expected = dense.clip(-0.2, 0.2) if method == "by_value" else dense * 0.1 / np.linalg.norm(dense)
    assert_same(step(model, GRADIENTS[0].reshape(2, 2, 3), ids), START - expected)


def test_the_keywords_of_a_schedule_are_taken():
    parts = {"sub_policy_0_policy": "fixed", "sub_policy_1_policy": "fixed", "sub_policy_1_lr_scale": 0.5}
    optimizer.build_sgd(
        model := linear_model(), 1, policy="composite", sub_policy_num_iters=[3, 9], iter_val=5, **parts
    )
    assert_same(history(model)[0], START - 0.5 * GRADIENTS[0])


def test_row_wise_state_follows_a_table_of_unknown_shape():
    workspace.ResetWorkspace()
    workspace.FeedBlob("table", START)
    model = model_helper.ModelHelper()
    model.AddParameter(core.BlobReference("table"))
    model.AddGradientOperators([model.Gather(["table", "ids"], "rows")])
    optimizer.build_adam(model, 0.1, rowWise=True)
    workspace.RunNetOnce(model.param_init_net)
    assert workspace.FetchBlob("table_avg_second_moment").tolist() == [0] * 4


def two_layers():
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    x = brew.fc(model, "x", "a", 3, 2)
    with UseOptimizer({"BIAS": optimizer.AdagradOptimizer()}):
        model.AddGradientOperators([brew.fc(model, x, "b", 2, 1)])
    return model


def test_the_state_has_the_names_in_the_checkpoints_of_caffe2():
    optimizer.reset_optimizer_instance_count()
    model = two_layers()
    state = optimizer.build_sgd(model, 0.1, momentum=0.9).get_auxiliary_parameters()
    assert state == (["a_w_momentum", "a_b_momentum", "b_w_momentum"], ["ONE_0_0"])
    assert {stem_of(str(blob)) for blob in model.GetTrainingState()} == {
        *model.params,
        *state.local,
        "b_b_squared_sum",
        "optimizer_iteration",
    }
    assert [op.output[0] for op in model.Proto().op if op.type == "LearningRate"] == [
        "SgdOptimizer_0_lr_cpu",
        "AdagradOptimizer_0_lr_cpu",
    ]


def test_a_name_scope_leaves_one_count_for_each_run():
    model = two_layers()
    with core.NameScope("train"):
        optimizer.build_sgd(model, 0.1)
    workspace.FeedBlob("x", START)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob(f"train/{utils.OPTIMIZER_ITERATION_NAME}") == 1


def test_updates_run_on_the_device_of_their_parameter():
    with core.DeviceScope(device := core.DeviceOption(caffe2_pb2.CUDA, 1)):
        model = linear_model()
    optimizer.build_adam(model, 0.1)
    devices = {op.type: op.device_option for op in model.Proto().op}
    assert devices["Adam"] == devices["LearningRate"] == device
    assert devices["AtomicIter"].device_type == caffe2_pb2.CPU


@pytest.mark.parametrize("sparse", BOTH)
@pytest.mark.parametrize("name", ["clipped", "by norm"])
def test_clipping_holds_where_the_squares_overflow(name, sparse):
    build, reference, _ = RULES[name]
    build(model := linear_model(sparse))
    gradients = GRADIENTS[:1] * np.float32(1e25)
    assert_same(history(model, sparse, gradients)[0], START + reference(START, gradients[0].astype(float), 1, None))


def test_the_rate_can_be_injected():
    optimizer.build_sgd(model := linear_model(), 0.1, allow_lr_injection=True, max_gradient_norm=100)
    begin(model)
    assert optimizer.get_lr_injection() == 1
    optimizer.set_lr_injection(3)
    assert_same(step(model, GRADIENTS[0]), START - 0.3 * GRADIENTS[0])


@pytest.mark.parametrize("sparse", BOTH)
@pytest.mark.parametrize("name", ["step", "clipped", "adagrad", "adam"])
def test_accumulation_gives_the_steps_of_a_larger_batch(name, sparse):
    build, ids = RULES[name][0], integers(6, 4, below=4)
    build(model := linear_model(sparse))
    begin(model)
    if sparse:
        large = [step(model, g / 3, i) for g, i in zip(GRADIENTS.reshape(2, 12, 3), ids.reshape(2, 12))]
    else:
        large = [step(model, g) for g in GRADIENTS.reshape(2, 3, 4, 3).mean(1)]
    with optimizer.accumulate_gradients(model := linear_model(sparse), batches=3):
        build(model)
    begin(model)
    small = np.array([step(model, g, i) for g, i in zip(GRADIENTS, ids)])
    assert_same(small, np.array([START, START, *[large[0]] * 3, large[1]]))


@pytest.mark.parametrize("sparse", BOTH)
def test_lookahead_keeps_a_share_of_each_stretch(sparse):
    with optimizer.lookahead(model := linear_model(sparse), steps=3, alpha=0.25):
        optimizer.build_sgd(model, 1)
    slow = fast = START
    for t, (g, got) in enumerate(zip(GRADIENTS, history(model, sparse)), 1):
        fast = fast - g
        if t % 3 == 0:
            slow = fast = slow + 0.25 * (fast - slow)
        assert_same(got, fast)


@pytest.mark.parametrize(
    ("decay", "start", "shares"),
    [(1, 0, [1 / 6] * 6), (1, 4, [0, 0, 0, 0, 0.5, 0.5]), (0.5, 2, [0, 0, 0.125, 0.125, 0.25, 0.5])],
)
def test_model_averaging(decay, start, shares):
    optimizer.build_sgd(model := linear_model(), 1)
    averages = optimizer.add_model_averaging(model, decay, start)
    weights = history(model)
    with contextlib.suppress(KeyError), averages.applied():
        assert_same(workspace.FetchBlob("w"), np.tensordot(shares, weights, 1))
        raise KeyError
    assert_same(workspace.FetchBlob("w"), weights[-1], 0)


@pytest.mark.parametrize(
    ("mistake", "kind", "pattern"),
    [
        (lambda m: optimizer.build_sgd(m, -1), AssertionError, "must not be negative"),
        (lambda m: optimizer.build_sgd(m, 1, max_gradient_norm=0), ValueError, "must be positive"),
        (lambda m: optimizer.build_sgd(m, 1, momentum=-1), ValueError, "momentum must not be negative"),
        (lambda m: optimizer.build_sgd(m, 1, momentun=0.9), TypeError, "no keyword 'momentun'; did you mean momentum"),
        (lambda m: optimizer.build_sgd(m, 1, base_lr=0.9), TypeError, "no keyword 'base_lr'"),
        (lambda m: optimizer.build_adam(m, 1, momentum=0.9), TypeError, "AdamOptimizer takes no keyword 'momentum'"),
        (lambda m: optimizer.build_adagrad(m, 1, sub_policy_0_gama=1), TypeError, "no keyword 'sub_policy_0_gama'"),
        (lambda m: optimizer.build_adagrad(m, 1, 5.0), TypeError, "parameters must be a list"),
        (lambda m: optimizer.build_adagrad(m, 1, ["v"]), ValueError, "no parameter 'v'"),
        (lambda m: optimizer.build_adam(m, 1, rowWise=True, enableRAdam=True), NotImplementedError, "enableRAdam"),
        (lambda m: optimizer.build_rms_prop(m, 1), AssertionError, "needs a dense gradient"),
        (lambda m: optimizer.add_weight_decay(m, 1), ValueError, "sparse gradient"),
        (lambda m: optimizer.build_adam(m, 1, rowWise=True, use_smart_decay=True), NotImplementedError, "smart"),
        (lambda m: optimizer.build_adagrad(m, 1, swa_options={"a": 1}), NotImplementedError, "swa_options"),
        (lambda m: optimizer.build_gftrl(m), AssertionError, "needs a dense gradient"),
        (lambda m: optimizer.build_fp16_sgd(m, 1), AssertionError, "needs a dense gradient"),
        (lambda m: optimizer.build_yellowfin(m, policy="step"), ValueError, "follows no policy"),
        (lambda m: optimizer.accumulate_gradients(m, 0).__enter__(), ValueError, "batches must be a whole number"),
        (lambda m: optimizer.lookahead(m, alpha=2).__enter__(), ValueError, "alpha must be"),
        (lambda m: optimizer.add_model_averaging(m, 1.5), ValueError, "decay must be"),
    ],
)
def test_mistakes(mistake, kind, pattern):
    with pytest.raises(kind, match=pattern):
        mistake(linear_model(sparse=True))


SCALING = SimpleNamespace(stepsize=2, upper_bound_iter=5, scale=0.5, to_aux=True)


@pytest.mark.parametrize(
    ("name", "options", "rule", "sparse"),
    [
        ("storm", {}, storm, False),
        ("storm", {}, storm, True),
        ("adam", {"use_smart_decay": True}, unbiased_adam, True),
        ("adam", {"use_smart_decay": True}, lambda w, g, t, s: adam(w, g, t + 1, s), False),
        ("adagrad", {"rowWise": True, "weight_decay": 0.5, "counter_halflife": 2}, counted_adagrad, True),
        ("adagrad", {"weight_decay": 0.5, "weight_scale": SCALING}, scaled_adagrad, False),
        ("fp16_sgd", {"momentum": 0.9, "weight_decay": 0.5}, with_decay(nesterov), False),
        ("gftrl", {"alpha": 0.1, "beta": 1, "lambda1": 0.2}, group_ftrl, False),
    ],
)
def test_the_rarer_rules(name, options, rule, sparse):
    model = linear_model(sparse)
    getattr(optimizer, f"build_{name}")(model, *[0.1] * (name != "gftrl"), **options)
    w, state = START.astype(float), np.zeros((2, *START.shape))
    for t, (g, found) in enumerate(zip(GRADIENTS, history(model, sparse)), 1):
        w = w + rule(w, g.astype(float), t, state)
        assert_same(found, w, 1e-4, 1)


def test_an_adapted_rate_goes_to_the_next_parameter():
    model = linear_model()
    optimizer.build_adam(model, 0.1, use_lr_adaption=True, lr_alpha=0.5, learning_rate_blob="rate")
    g = GRADIENTS[0]
    history(model, gradients=[g])
    cosine = abs(g).sum() / np.linalg.norm(g) / np.sqrt(g.size)
    assert workspace.FetchBlob("rate") == pytest.approx(-0.1 * (1 - 0.5 * cosine), 1e-4)


def test_yellowfin_starts_as_plain_descent_and_then_tunes_itself():
    model = linear_model()
    optimizer.build_yellowfin(model, 0.1, beta=0.5)
    assert_same(history(model)[1], START - 0.1 * GRADIENTS[:2].sum(0), scale=1)
    assert workspace.FetchBlob("w_mu_avg") > 0
    assert {"w_lr_avg", "w_curv_win", "w_scalars_memory"} < set(map(str, model.GetTrainingState()))


def test_fp16_sgd_keeps_a_parameter_and_its_momentum_in_float16():
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    w = model.create_param("w", [3], PseudoFP16Initializer("ConstantFill", value=2.0))
    model.AddGradientOperators([model.SumElements(model.HalfToFloat(w))])
    optimizer.build_fp16_sgd(model, 0.25, momentum=0.5, nesterov=False, weight_decay=0.5)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert_same(workspace.FetchBlob("w"), np.float16([1.5] * 3), 0)
    assert_same(workspace.FetchBlob("w_momentum"), np.float16([0.5] * 3), 0)


def test_a_parameter_without_a_device_takes_its_gradients():
    gpu, cpu = core.DeviceOption(caffe2_pb2.CUDA, 1), core.DeviceOption(caffe2_pb2.CPU)
    assert optimizer.get_param_device("w", core.GradientSlice("ids", "rows"), {"ids": cpu, "rows": gpu}) is gpu
    assert optimizer.get_param_device("w", "w_grad", {}, cpu) is cpu
    with pytest.raises(AssertionError, match="no device is known"):
        optimizer.get_param_device("w", "w_grad")


@pytest.mark.parametrize("sparse", [False, True])
def test_an_optimizer_without_a_rate_gets_the_clipped_gradient_and_refuses_injection(sparse):
    def with_ftrl(**options):
        model = linear_model(sparse)
        model.GetOptimizationParamInfo()[0].optimizer = optimizer.FtrlOptimizer(0.5, beta=1)
        optimizer.build_sgd(model, 0.1, **options)
        return model

    clipped = np.array([g * 0.5 / np.linalg.norm(g) for g in GRADIENTS])
    expected = history(with_ftrl(), sparse, clipped)
    np.testing.assert_allclose(history(with_ftrl(max_gradient_norm=0.5), sparse), expected, rtol=1e-4, atol=1e-6)
    with pytest.raises(ValueError, match="FtrlOptimizer has no rate"):
        with_ftrl(allow_lr_injection=True)


def test_a_parameters_own_optimizer_keeps_its_multiplier_and_takes_a_models_clipping_only_there():
    own = optimizer.SgdOptimizer(1)
    own.add_lr_multiplier("half")
    for options, share in ({"max_gradient_norm": np.linalg.norm(GRADIENTS[0]) / 4}, 1 / 8), ({}, 1 / 2):
        model = linear_model()
        workspace.FeedBlob("half", np.float32([0.5]))
        model.GetOptimizationParamInfo()[0].optimizer = own
        optimizer.build_sgd(model, 0.1, **options)
        np.testing.assert_allclose(history(model)[0], START - share * GRADIENTS[0], atol=1e-6)
