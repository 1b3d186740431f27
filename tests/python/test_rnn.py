"""The cells' networks against NumPy in float64, and their gradients against its finite differences."""

import numpy as np
import pytest
from harness import assert_alike, assert_same, floats, i32, integers

import caffe_lite
from caffe_lite.ops.sequence.fused_lstm import FusedLstm
from caffe_lite.python import brew, core, gru_cell, model_helper, recurrent, rnn_cell, workspace
from caffe_lite.runtime.observers.base import Observer

STEPS, BATCH, INPUTS, UNITS = 4, 6, 5, 9
LENGTHS = i32([4, 2, 0, 3, 4, 1])


@pytest.fixture
def model(flags):
    caffe_lite.set_num_threads(1)  # so that a small batch takes the compiled LSTM
    workspace.ResetWorkspace()
    return model_helper.ModelHelper("rnn")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def fc(blobs, name, x):
    return x @ blobs[f"{name}_w"].T + blobs[f"{name}_b"]


def lstm_unit(gates, cell, forget_bias=0.0):
    i, f, o, g = np.split(gates, 4, -1)
    cell = sigmoid(f + forget_bias) * cell + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(cell), cell]


def lstm(blobs, at, x, hidden, cell, forget_bias=0.0):
    return lstm_unit(x + fc(blobs, f"{at}/gates_t", hidden), cell, forget_bias)


def normalized(blobs, at, gates):
    gates = (gates - gates.mean(-1, keepdims=True)) / np.sqrt(gates.var(-1, keepdims=True) + 1e-4)
    return gates * blobs[f"{at}/gates_t_norm_scale"] + blobs[f"{at}/gates_t_norm_bias"]


def layer_norm_lstm(blobs, at, x, hidden, cell):
    return lstm_unit(normalized(blobs, at, x + fc(blobs, f"{at}/gates_t", hidden)), cell)


def mi_lstm(blobs, at, x, hidden, cell):
    alpha, beta1, beta2, b = (blobs[f"{at}/{name}"] for name in ("alpha", "beta1", "beta2", "b"))
    return lstm_unit((alpha * x + beta1) * fc(blobs, f"{at}/prev_t", hidden) + beta2 * x + b, cell)


def gru(blobs, at, x, hidden, linear_before_reset=False):
    r, z, g = np.split(x, 3, -1)
    r, z = sigmoid(r + fc(blobs, f"{at}/reset_gate_t", hidden)), sigmoid(z + fc(blobs, f"{at}/update_gate_t", hidden))
    output = f"{at}/output_gate_t"
    g = g + (r * fc(blobs, output, hidden) if linear_before_reset else fc(blobs, output, r * hidden))
    return [z * hidden + (1 - z) * np.tanh(g)]


def basic(blobs, at, x, hidden, activation):
    gates = x + fc(blobs, f"{at}/gates_t", hidden)
    return [np.tanh(gates) if activation == "tanh" else np.maximum(gates, 0)]


def over_time(step, blobs, at, x, states, lengths, drop_states=False):
    """Each state's all and last time steps."""
    history = []
    for t, x_t in enumerate(x):
        running = (t < lengths)[:, None]
        states = [
            np.where(running, new, old * (not drop_states)) for new, old in zip(step(blobs, at, x_t, *states), states)
        ]
        history.append([state.reshape(1, *state.shape[-2:]) for state in states])
    return [part for state in zip(*history) for part in (np.concatenate(state), state[-1])]


def check(model, outputs, feeds, reference):
    """Runs the net on two sequence lengths, with a gradient for every output."""
    gradients = model.AddGradientOperators({blob: core.BlobReference(f"{blob}_seed") for blob in outputs})
    workspace.RunNetOnce(model.param_init_net)
    for steps in sorted(
        {len(feeds["x"]), len(feeds["x"]) - any(op.type == "RecurrentNetwork" for op in model.Proto().op)}
    ):
        blobs = {
            str(name): floats(*workspace.FetchBlob(name).shape, seed=at + steps) / 2
            for at, name in enumerate(model.params)
        }
        blobs |= {**feeds, "x": feeds["x"][:steps]}
        exact = {name: array.astype(float) if array.dtype.kind == "f" else array for name, array in blobs.items()}
        expected = reference(exact)
        seeds = [floats(*array.shape, seed=at) for at, array in enumerate(expected)]
        for name, array in [*blobs.items(), *((f"{blob}_seed", seed) for blob, seed in zip(outputs, seeds))]:
            workspace.FeedBlob(name, array)
        if model.net.Name() not in workspace.Nets():
            workspace.CreateNet(model.net)
        workspace.RunNet(model.net, 2)
        for blob, array in zip(outputs, expected, strict=True):
            assert_alike(workspace.FetchBlob(blob), array)
        for name in (name for name, array in blobs.items() if array.dtype.kind == "f"):
            step = 1e-6 * floats(*blobs[name].shape, seed=9, dtype=float)
            ahead, behind = (reference(exact | {name: exact[name] + sign * step}) for sign in (1, -1))
            slope = sum(np.vdot(seed, a - b) for seed, a, b in zip(seeds, ahead, behind)) / 2
            found = workspace.FetchBlob(gradients[name])
            assert found.shape == step.shape
            assert np.vdot(found, step) == pytest.approx(slope, abs=2e-5 * np.linalg.norm(found * step)), name


LAYERS = {
    "lstm": (rnn_cell.LSTM, lstm, {"forget_bias": 0.7}),
    "layer_norm": (rnn_cell.LayerNormLSTM, layer_norm_lstm, {}),
    "mi": (rnn_cell.MILSTM, mi_lstm, {}),
    "gru": (gru_cell.GRU, gru, {}),
    "linear_gru": (gru_cell.GRU, gru, {"linear_before_reset": True}),
    "tanh": (rnn_cell.BasicRNN, basic, {"activation": "tanh"}),
    "relu": (rnn_cell.BasicRNN, basic, {"activation": "relu"}),
}
OPTIONS = [
    {},
    {"drop_states": True, "memory_optimization": True},
    {"static_rnn_unroll_size": STEPS},
    {"seq_lengths": None, "initial_states": None},
    {"dim_out": [UNITS, 7], "return_last_layer_only": False},
    {"dim_out": [UNITS, 7], "initial_states": None, "memory_optimization": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_and_its_gradients(model, kind, options):
    layer, step, own = LAYERS[kind]
    sizes, parts = options.get("dim_out", [UNITS]), ["hidden", "cell"][: 1 + (step not in (gru, basic))]
    scopes = ["net"] if len(sizes) == 1 else [f"net/layer_{at}" for at in range(len(sizes))]
    initials = {f"{at}/initial_{part}_state": size for at, size in zip(scopes, sizes) for part in parts}
    arguments = {"seq_lengths": "lengths", "initial_states": list(initials), "dim_out": UNITS, **own, **options}
    feeds = {"x": floats(STEPS, BATCH, INPUTS), "lengths": LENGTHS if arguments["seq_lengths"] else LENGTHS + STEPS}
    if arguments["initial_states"]:
        feeds |= {name: floats(1, BATCH, size, seed=at) for at, (name, size) in enumerate(initials.items())}
    outputs = layer(model, "x", dim_in=INPUTS, scope="net", **arguments)

    def reference(blobs):
        x, found = fc(blobs, "net/i2h", blobs["x"]), []
        for at in scopes:
            x = fc(blobs, f"{at}/i2h", found[-2 * len(parts)]) if found else x
            states = [blobs[f"{at}/initial_{part}_state"] for part in parts]
            found += over_time(
                lambda *a: step(*a, **own), blobs, at, x, states, blobs["lengths"], "drop_states" in options
            )
        return found[-len(outputs) :]

    assert len(outputs) == 2 * len(parts) * (2 if "return_last_layer_only" in options else 1)
    check(model, outputs, feeds, reference)


def test_a_step_net_of_ones_own(model):
    """It uses a weight twice, looks up a table, overwrites a blob that a gradient needs, and hands one gradient on."""
    step = model_helper.ModelHelper("step", param_model=model)
    x_t, t, before = step.net.AddExternalInputs("x_t", "timestep", "before")
    table = model.param_init_net.ConstantFill([], "table", shape=[STEPS, UNITS])
    model.AddParameter(table)
    y = brew.fc(step, before, "fc", UNITS, UNITS, axis=2)
    y = step.net.FC([step.net.Sin(y, y), "fc_w", "fc_b"], "again", axis=2)
    after = step.net.Sum([step.net.Add([y, step.net.Gather([table, t], "row")], "moved"), x_t, before], "after")
    outputs = recurrent.recurrent_net(model.net, step.net, [(x_t, "x")], [(before, "first")], {before: after})

    def reference(blobs):
        states = [blobs["first"]]
        for row, x in zip(blobs["table"], blobs["x"]):
            states.append(fc(blobs, "fc", np.sin(fc(blobs, "fc", states[-1]))) + row + x + states[-1])
        return [np.array(states[1:]), states[-1][None]]

    check(model, outputs, {"x": floats(STEPS, BATCH, UNITS), "first": floats(BATCH, UNITS)}, reference)


def test_a_state_whose_gradient_is_also_an_fcs(model):
    step = model_helper.ModelHelper("step", param_model=model)
    x_t, before = step.net.AddExternalInputs("x_t", "before")
    after = step.net.Tanh(step.net.Sum([brew.fc(step, x_t, "fc", INPUTS, UNITS, axis=2), before], "sum"), "after")
    outputs = recurrent.recurrent_net(model.net, step.net, [(x_t, "x")], [(before, "first")], {before: after})

    def reference(blobs):
        x = fc(blobs, "fc", blobs["x"])
        return over_time(lambda _, __, x, h: [np.tanh(x + h)], blobs, "", x, [blobs["first"]], LENGTHS + STEPS)

    check(model, outputs, {"x": floats(STEPS, BATCH, INPUTS), "first": floats(1, BATCH, UNITS)}, reference)


def lstm_cell(name=None, inputs=UNITS):
    return rnn_cell.LSTMCell(inputs, UNITS, 0.0, False, name=name)


def run(model, steps=STEPS, **feeds):
    workspace.RunNetOnce(model.param_init_net)
    zeros = np.zeros((1, BATCH, UNITS), np.float32)
    for name, array in {"x": floats(steps, BATCH, INPUTS), "lengths": LENGTHS, "h": zeros, "c": zeros, **feeds}.items():
        workspace.FeedBlob(name, array)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net)


def test_a_residual_stack_over_a_sequence_and_step_by_step(model):
    cells = [lstm_cell("a", INPUTS), rnn_cell.DropoutCell(lstm_cell("b"), 0.5, is_test=True), lstm_cell("c")]
    stack = rnn_cell.MultiRNNCell(cells, name="stack", residual_output_layers=[0, 1, 2])
    whole, every = stack.apply_over_sequence(model, "x", "lengths", ["h", "c"] * 3)
    output, states = stack.apply(model, "x_t", "lengths", ["h", "c"] * 3, "t")
    assert len(model.params) == 12
    run(model, x_t=floats(STEPS, BATCH, INPUTS)[:1], t=i32([0]))
    assert_same(workspace.FetchBlob(whole), sum(map(workspace.FetchBlob, every[::4])))
    for step, sequence in zip([output, *states], [whole, *every[::2]], strict=True):
        assert_same(workspace.FetchBlob(step), workspace.FetchBlob(sequence)[:1])


def test_a_stack_applies_dropout_between_its_layers(model):
    stack = rnn_cell.MultiRNNCell([rnn_cell.DropoutCell(lstm_cell(None, INPUTS), 0.5, is_test=False), lstm_cell()])
    output, _ = stack.apply_over_sequence(model, "x")
    model.AddGradientOperators([model.net.AveragedLoss(output, "loss")])
    run(model)
    masks = [
        workspace.FetchBlob(name) for name in recurrent.retrieve_step_blobs(model.net) if name[:-1].endswith(b"_mask")
    ]
    assert len({mask.tobytes() for mask in masks}) == STEPS


def test_the_names_are_caffe2s(model):
    with core.NameScope("outer"):
        *outputs, names = rnn_cell.LSTM(model, "x", None, None, INPUTS, UNITS, "lstm", return_params=True)
    assert outputs == [f"outer/lstm/{state}_state_{part}" for state in ("hidden", "cell") for part in ("all", "last")]
    parameters = ["initial_hidden_state", "initial_cell_state", "i2h_w", "i2h_b", "gates_t_w", "gates_t_b"]
    assert model.params == [f"outer/lstm/{name}" for name in parameters]
    assert names["recurrent"] == {"weights": "lstm/gates_t_w", "biases": "lstm/gates_t_b"}


def test_parameters_from_their_parts(model):
    names = rnn_cell.LSTM(model, "x", None, None, 1, 1, "lstm", return_params=True)[-1]
    workspace.RunNetOnce(model.param_init_net)
    parts = [part for kind in rnn_cell.GetLSTMParamNames().values() for part in kind]
    rnn_cell.InitFromLSTMParams(names, {"input": dict(zip(parts, range(8)))})
    assert workspace.FetchBlob("lstm/i2h_w").tolist() == [[0], [1], [2], [3]]


def test_a_layered_lstm_starts_each_layer_from_the_last_states_below(model):
    rnn_cell.layered_LSTM(model, "x", None, ("h", "c"), INPUTS, [UNITS, UNITS], "a")
    assert model.Proto().op[-1].input[:3] == ["a_layer_1/i2h", "a/hidden_state_last", "a/cell_state_last"]


def test_a_layered_lstm_takes_another_kind_of_layer(model):
    rnn_cell.layered_LSTM(model, "x", None, ("h", "c"), INPUTS, [UNITS, UNITS], "a", create_lstm=rnn_cell.MILSTM)
    assert {"a/alpha", "a_layer_1/alpha"} <= set(model.params)


def test_a_state_that_is_carried_from_run_to_run(model):
    """As in text generation: one time step a run, whose last states are the next one's first."""
    carried = ["lstm/hidden_state_last", "lstm/cell_state_last"]
    whole = rnn_cell.LSTM(model, "x", None, ("h", "c"), INPUTS, UNITS, "lstm", forward_only=True)[0]
    run(model)
    expected, x = workspace.FetchBlob(whole), workspace.FetchBlob("x")
    sampler = model.net.Clone("sampler", {"h": carried[0], "c": carried[1], "lstm/gates_t_w": "w", "lstm/i2h": "mixed"})
    for name, source in zip([*carried, "w"], ["h", "c", "lstm/gates_t_w"]):
        workspace.FeedBlob(name, workspace.FetchBlob(source))
    workspace.FeedBlob("lstm/gates_t_w", floats(1))
    workspace.CreateNet(sampler)
    for t in range(STEPS):
        workspace.FeedBlob("x", x[t : t + 1])
        workspace.RunNet(sampler)
        assert_same(workspace.FetchBlob(whole), expected[t : t + 1])


def test_a_predictor_and_shape_inference(model):
    outputs = rnn_cell.LSTM(model, "x", "lengths", None, INPUTS, UNITS, "lstm")[:2]
    run(model)
    shapes, _ = workspace.InferShapesAndTypes([model.net])
    assert [shapes[blob] for blob in outputs] == [[STEPS, BATCH, UNITS], [1, BATCH, UNITS]]
    net, weights = model_helper.ExtractPredictorNet(model.Proto(), ["x", "lengths"], outputs)
    init = core.Net("init")
    for name in weights:
        init.Const(workspace.FetchBlob(name), name)
    found = workspace.Predictor(init.Proto(), net.Proto()).run([workspace.FetchBlob("x"), LENGTHS])
    for blob, array in zip(outputs, found, strict=True):
        assert_same(array, workspace.FetchBlob(blob))


def test_an_empty_sequence_passes_the_gradient_to_the_initial_state(model):
    last = rnn_cell.LSTM(model, "x", None, ("h", "c"), INPUTS, UNITS, "lstm")[1]
    model.AddGradientOperators({last: "seed"})
    run(model, steps=0, seed=floats(1, BATCH, UNITS))
    assert_same(workspace.FetchBlob("h_grad"), floats(1, BATCH, UNITS))
    assert not workspace.FetchBlob("lstm/gates_t_w_grad").any()


@pytest.mark.parametrize("layer", [rnn_cell.LSTM, gru_cell.GRU])
def test_observers_see_every_operator_of_every_time_step_and_change_no_result(model, layer):
    seen = []

    class Notes(Observer):
        def operator_observer(self, operator):
            return self.copy()

        def stop(self):
            if len(self.subject.position) > 1:
                seen.append((self.subject.position[0], self.subject.iteration, self.subject.type))

    output = layer(model, "x", "lengths", None, INPUTS, [UNITS, UNITS], "net")[0]
    model.AddGradientOperators([model.net.AveragedLoss(output, "loss")])
    run(model)
    expected = {name: workspace.FetchBlob(name) for name in model.param_to_grad.values()}
    model.net.AddObserver(Notes())
    workspace.RunNet(model.net)
    nets = {"RecurrentNetwork": "step_net", "RecurrentNetworkGradient": "backward_step_net"}
    inner = [(at, arg.n) for at, op in enumerate(model.Proto().op) for arg in op.arg if arg.name == nets.get(op.type)]
    assert seen == [(at, t, op.type) for at, net in inner for t in range(STEPS) for op in net.op]
    for name, array in expected.items():
        assert_alike(workspace.FetchBlob(name), array)


@pytest.mark.parametrize(("batch", "units"), [(25, 37), (100, 3)])
@pytest.mark.parametrize("options", [{}, {"drop_states": True, "forget_bias": 1}, {"memory_optimization": True}])
def test_the_compiled_lstm_gives_the_step_nets_bits(model, monkeypatch, batch, units, options):
    outputs = rnn_cell.LSTM(model, "x", "lengths", None, INPUTS, units, "lstm", **options)
    model.AddGradientOperators([model.net.SumSqrElements(blob, blob + "_loss") for blob in outputs])
    run(model, x=floats(STEPS, batch, INPUTS), lengths=integers(batch, below=STEPS + 2))
    workspace.FeedBlob("lstm/gates_t_w", floats(4 * units, units))
    loaded, load = [], FusedLstm._load
    monkeypatch.setattr(FusedLstm, "_load", lambda *args, **kwargs: loaded.append(load(*args, **kwargs)) or loaded[-1])
    found = set()
    for threads, compiled in [(1, True), (3, True), (13, False)]:
        caffe_lite.set_num_threads(threads)
        loaded.clear()
        workspace.RunNet(model.net)
        assert loaded == [compiled] * (1 if "memory_optimization" in options else 2)
        found.add(
            b"".join((workspace.FetchBlob(blob) + 0).tobytes() for blob in (*outputs, *model.param_to_grad.values()))
        )
    assert len(found) == 1


def test_mistakes_in_building(model):
    with pytest.raises(ValueError, match="has 2 states, but 1 initial"):
        rnn_cell.LSTM(model, "x", None, ["h"], INPUTS, UNITS)
    with pytest.raises(ValueError, match="needs initial states"):
        rnn_cell.LSTM(model, "x", None, None, INPUTS, UNITS, static_rnn_unroll_size=2)
    with pytest.raises(RuntimeError, match="activation"):
        rnn_cell.BasicRNN(model, "x", None, None, INPUTS, UNITS)
    with pytest.raises(ValueError, match="add a Copy"):
        recurrent.recurrent_net(model.net, core.Net("step"), [("x_t", "x")], [("before", "h")], {"before": "x_t"})


def test_a_stack_tells_which_states_make_its_output():
    stack = rnn_cell.MultiRNNCell([lstm_cell(f"l{at}") for at in range(4)], residual_output_layers=[1, 3], name="s")
    assert (stack.output_connected_layers, stack.output_indices) == ([2, 3], [4, 6])
    assert stack.state_names[:3] == ["s/layer_0/l0/hidden_t", "s/layer_0/l0/cell_t", "s/layer_1/l1/hidden_t"]


def test_a_cell_of_ones_own_need_not_take_extra_inputs(model):
    class Total(rnn_cell.RNNCell):
        def get_state_names_override(self):
            return ["total"]

        def apply_override(self, model, input_t, seq_lengths, states, timestep):
            return [model.net.Add([input_t, states[0]], "total")]

    output, _ = Total("sum").apply_over_sequence(model, "x", None, ["start"])
    run(model, start=np.zeros(INPUTS, np.float32))
    assert_alike(workspace.FetchBlob(output), workspace.FetchBlob("x").cumsum(0))


def test_an_extracted_predictor_has_no_backward_step(model):
    output = rnn_cell.LSTM(model, "x", None, None, INPUTS, UNITS, "lstm")[0]
    run(model)
    expected = workspace.FetchBlob(output)
    net, _ = model_helper.ExtractPredictorNet(model.Proto(), ["x"], [output])
    assert "Gradient" not in str(net.Proto())
    workspace.RunNetOnce(net)
    assert_same(workspace.FetchBlob(output), expected)


@pytest.mark.parametrize("offset", [0, 2, -2])
def test_any_rows_of_a_state_pass_their_gradient_on(model, offset):
    """The outputs are also in another order than their aliases."""
    step = core.Net("step")
    after = step.Mul(["x_t", "before"], "after")
    everything, last = recurrent.recurrent_net(model.net, step, [("x_t", "x")], [("before", "h")], {"before": after})
    operator = model.Proto().op[-1]
    next(argument for argument in operator.arg if argument.name == "alias_offset").ints[0] = offset
    operator.output[:2] = map(str, [last, everything])

    def reference(blobs):
        products = np.cumprod([*blobs["h"], *blobs["x"]], 0)
        return [products[offset:], products[-1:]]

    check(model, [everything, last], {"x": floats(STEPS, 2, 3), "h": floats(1, 2, 3)}, reference)


def attended(kind, blobs, lengths):
    """All time steps and the last of each state of LSTMWithAttention."""
    values, states = blobs["encoded"], [blobs["h"], blobs["c"], blobs["context"]]
    coverage, history = np.zeros(values.shape[:2]), []
    for x_t in fc(blobs, "a/decoder/i2h", blobs["x"]):
        hidden, cell = lstm_unit(x_t + fc(blobs, "a/decoder/gates_t", np.concatenate(states[::2], 2)), states[1])
        query = fc(blobs, "a/weighted_decoder_hidden_state", hidden)
        if kind == "Dot":
            scores = (values * query).sum(2)
        else:
            total = query + fc(blobs, "a/weighted_encoder_outputs", values)
            if kind == "Recurrent":
                total += fc(blobs, "a/weighted_prev_attention_context", states[2])
            if kind == "SoftCoverage":
                total += coverage[..., None] * fc(blobs, "a/coverage_weights", values)
            scores = np.tanh(total) @ blobs["a/attention_logits_w"][0]
        weights = np.exp(scores) * (np.arange(len(values))[:, None] < lengths)
        weights /= weights.sum(0)
        states, coverage = [hidden, cell, (weights[..., None] * values).sum(0)[None]], coverage + weights
        history.append(states + [coverage.T[None]] * (kind == "SoftCoverage"))
    return [part for state in zip(*history) for part in (np.concatenate(state), state[-1])]


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("kind", ["Regular", "Recurrent", "Dot", "SoftCoverage"])
def test_attention_and_its_gradients(model, kind, recompute):
    lengths, width = i32([3, 1, 2, 3, 3, 2]), 7
    options = dict.fromkeys(["lstm_memory_optimization", "attention_memory_optimization"], recompute)
    given = "x", None, "h", "c", "context", width, "encoded", "lengths", INPUTS, UNITS, "a"
    outputs = rnn_cell.LSTMWithAttention(model, *given, getattr(rnn_cell.AttentionType, kind), **options)
    shapes = {"x": (STEPS, INPUTS), "h": (1, UNITS), "c": (1, UNITS), "context": (1, width), "encoded": (3, width)}
    feeds = {name: floats(rows, BATCH, size, seed=len(name) + rows) for name, (rows, size) in shapes.items()}
    check(model, outputs, feeds | {"lengths": lengths}, lambda blobs: attended(kind, blobs, lengths))
    assert model.GetComputedParams() == ["a/attention_logits_b"] * (kind != "Dot")


def test_a_cudnn_lstm_hands_its_parameters_to_a_plain_one(model):
    x, *states = map(core.BlobReference, "xhc")
    given = {"cell_w": model.param_init_net.Const(floats(UNITS, INPUTS))}
    *outputs, (extractor, parts) = rnn_cell.cudnn_LSTM(
        model, x, states, INPUTS, UNITS, "cudnn", input_params=given, return_params=True
    )
    *expected, names = rnn_cell.LSTM(model, "x", None, ["h", "c"], INPUTS, UNITS, "plain", return_params=True)
    run(model)
    workspace.RunNetOnce(extractor)
    values = {side: {part: workspace.FetchBlob(parts[side][part][0]) for part in parts[side]} for side in parts}
    assert_same(values["input"]["cell_w"][0], floats(UNITS, INPUTS), 0)
    rnn_cell.InitFromLSTMParams(names, values)
    workspace.RunNet(model.net)
    for found, at in zip(outputs, (0, 1, 3), strict=True):
        assert_alike(workspace.FetchBlob(found), workspace.FetchBlob(expected[at]))
