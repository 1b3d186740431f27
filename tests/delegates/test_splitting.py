"""Nets in parts, on ONNX Runtime's CPU provider, against the plain Predictor."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_alike, floats, i32, i64
from nets import Model
from onnx_tools import onnxruntime
from random_nets import RandomNet

import caffe_lite
from caffe_lite.observers import Observer, ProfileObserver
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

CPU, HERE = "CPUExecutionProvider", "caffe_lite"
SIDES = "then_net", "else_net"


def delegated(m, *outputs, **options):
    m.net.external_output[:] = outputs
    m.init.name = "init"
    return caffe_lite.load(m.init.SerializeToString(), m.net.SerializeToString(), delegate=CPU, threads=1, **options)


def check(m, model, *feeds):
    plain = m.predictor(*model.output_names, optimize=False)
    for feed in feeds or [m.feeds]:
        before = {name: x.copy() for name, x in feed.items()}
        for got, want in zip(model.run(feed), plain.run(feed), strict=True):
            assert_alike(got, want, 5e-5)
        for name, x in before.items():
            np.testing.assert_array_equal(feed[name], x)


def layout(model):
    return [(part.runs_on, [each.type for each in part.operators]) for part in model.parts()]


def branch(*operators):
    return caffe2_pb2.NetDef(op=[make_operator(*each) for each in operators])


@pytest.fixture
def sessions(monkeypatch):
    """Those that are opened from now on."""
    opened, original = [], onnxruntime.InferenceSession

    def noting(*arguments, **options):
        opened.append(original(*arguments, **options))
        return opened[-1]

    monkeypatch.setattr(onnxruntime, "InferenceSession", noting)
    return opened


def interrupted():
    """Two convolutions around an operator that ONNX lacks."""
    m = Model()
    x = m.Relu(m.conv(m.input(2, 3, 9, 7), 3, 16, 3))
    return m, m.Softmax(m.conv(m.NanCheck(x, to=x), 16, 8, 3, stride=2))


def test_an_operator_that_onnx_lacks_makes_two_parts_that_take_any_size(sessions):
    m, y = interrupted()
    model = delegated(m, y)
    check(m, model, *({"data": floats(*shape)} for shape in [(2, 3, 9, 7), (1, 3, 20, 33), (5, 3, 4, 4)]))
    assert layout(model) == [(CPU, ["Conv", "Relu"]), (HERE, ["NanCheck"]), (CPU, ["Conv", "Softmax"])]
    assert [(part.inputs, part.outputs) for part in model.parts()] == [(["data"], ["t1"]), (["t1"],) * 2, (["t1"], [y])]
    assert model.parts()[1].operators[0].cause == "ONNX cannot express this operator"
    assert [[isinstance(size, int) for size in each.get_inputs()[0].shape] for each in sessions] == [[0, 1, 0, 0]] * 2


def test_parts_can_be_made_before_the_first_call(sessions):
    m, y = interrupted()
    model = delegated(m, y)
    assert len(model.parts()) == 3
    check(m, model)
    assert len(sessions) == 2


def test_a_path_around_a_local_operator_makes_no_cycle_and_parallel_paths_share_parts():
    m = Model()
    first = m.Relu(m.input(3, 4))
    paths = [m.Tanh(m.NanCheck(m.Scale(first, scale=scale))) for scale in (2.0, 3.0)]
    model = delegated(m, m.Sum(first, *paths))
    check(m, model)
    assert layout(model) == [
        (CPU, ["Relu", "Scale", "Scale"]),
        (HERE, ["NanCheck"] * 2),
        (CPU, ["Tanh", "Tanh", "Sum"]),
    ]


def test_a_name_is_not_overwritten_before_a_later_part_has_read_it():
    m = Model()
    a = m.Relu(m.input(3, 4), to="a")
    late = m.NanCheck(a)
    m.Sigmoid("data", to="a")
    check(m, delegated(m, late, a))


@pytest.mark.parametrize("seed", range(30))
def test_random_nets_with_random_operators_left_here(seed):
    net = RandomNet(seed)
    m, outputs = net.m, list(net.blobs)[-3:]
    for _ in range(2):  # one more that is sure to be delegated, after one that is not
        outputs[-1] = m.Tanh(m.NanCheck(outputs[-1]))
    kinds = sorted({each.type for each in m.net.op} - {"Tanh"})
    excepted = [kind for kind in kinds if m.rng.random() < 0.3]
    model = delegated(m, *outputs, delegate_except=excepted)
    check(m, model, *({"data": floats(*net.shape(*sizes))} for sizes in [(2, 9, 12), (1, 16, 5)]))
    available = {"data"}
    for part in model.parts():
        assert available >= set(part.inputs)
        available.update(part.outputs)
        for each in part.operators:
            stays = each.type in (*excepted, "NanCheck")
            assert bool(each.cause) == stays
            assert part.runs_on == HERE or not stays
    assert sum(part.runs_on == CPU for part in model.parts()) >= 2


@pytest.mark.parametrize("seed", range(60))
def test_random_flows_through_a_few_names_with_branches_loops_and_constants(seed):
    m, names = Model(seed), ["a", "b", "c", "d"]
    sources = [m.input(2, 5), m.weight(1, 5)]

    def pick(*options):
        return options[m.rng.integers(len(options))]

    def operators(count, depth):
        for _ in range(count):
            x, other, y = pick(*names, *sources), pick(*names), pick(*names)
            kind = pick("Tanh", "Sin", "Copy", "NanCheck", "Add", "Mul", *["If", "While"] * (depth < 2))
            if kind == "If":
                test = f"test{depth}"
                yield make_operator("SumElements", [x], [test])
                yield make_operator("GT", [test, zero], [test])
                sides = {side: caffe2_pb2.NetDef(op=operators(pick(1, 3), depth + 1)) for side in SIDES[: pick(1, 2)]}
                yield make_operator("If", [test], [], sides)
            elif kind == "While":
                turn, going = f"turn{depth}", f"going{depth}"
                yield make_operator("ConstantFill", [], [turn], {"shape": [], "value": 2.0})
                yield make_operator("GT", [turn, zero], [going])
                body = [*operators(2, 2), make_operator("Sub", [turn, one], [turn])]
                test = branch(("GT", [turn, zero], [going]))
                yield make_operator("While", [going], [], {"loop_net": caffe2_pb2.NetDef(op=body), "cond_net": test})
            else:
                yield make_operator(kind, [x, other] if kind in ("Add", "Mul") else [x], [y])

    zero, one = m.given(np.array(0.0)), m.given(np.array(1.0))
    for name in names:
        pick(m.Cos, m.Copy)(pick(*sources), to=name)
    m.net.op.extend(operators(pick(4, 10), 0))
    model = delegated(m, m.Add("a", "data"), *names[1 : pick(2, 4)])
    check(m, model, *({"data": floats(rows, 5, seed=rows)} for rows in (2, 3, 7, 2)))


def test_the_branches_of_an_if_that_stays_here_are_split_too():
    m = Model()
    test = m.GT(m.SumElements(m.input(2, 3)), m.given(np.array(0.0)))
    then = branch(("Sin", ["data"], ["y"]), ("NanCheck", ["y"], ["y"]))
    m.net.op.append(make_operator("If", [test], [], {"then_net": then, "else_net": branch(("Cos", ["data"], ["y"]))}))
    model = delegated(m, "y")
    check(m, model, *({"data": np.full((2, 3), value, np.float32)} for value in (1, -1)))
    assert layout(model)[1:] == [(HERE, ["If"]), (CPU, ["Sin"]), (HERE, ["NanCheck"]), (CPU, ["Cos"])]
    assert [part.conditions for part in model.parts()[2:]] == [((test, True),), ((test, True),), ((test, False),)]


def test_what_follows_a_result_of_unknown_type_is_split_once_it_has_run():
    m = Model()
    x, factor = m.Relu(m.input(2, 3)), m.Exp(m.weight(3))
    going = m.ConstantFill(shape=[], value=True, dtype=caffe2_pb2.TensorProto.BOOL)
    body = branch(("ExpandDims", [x], [x], {"dims": [0]}), ("Not", [going], [going]))
    m.net.op.append(make_operator("While", [going], [], {"loop_net": body}))
    model = delegated(m, m.Mul(x, factor))
    assert [part.runs_on for part in model.parts({"data": (2, 3)})][-1] == "undecided"
    check(m, model)
    assert layout(model)[-1] == (CPU, ["Mul"])
    assert model.parts()[-1].inputs == [x]


def test_a_python_operator_that_does_not_tell_its_results_type(python):
    code = """
        import numpy as np
        import caffe_lite
        from caffe_lite.python import core

        @caffe_lite.custom_operator
        def Order(X):
            return np.argsort(X)

        init, net = core.Net("init"), core.Net("net")
        init.ConstantFill([], "scale", shape=[], value=-1.0)
        net.AddExternalInput("x", "scale")
        net.AddExternalOutput(net.Transpose(net.Order(net.Mul(["x", "scale"]))))
        nets = (each.Proto().SerializeToString() for each in (init, net))
        model = caffe_lite.load(*nets, delegate="CPUExecutionProvider")
        print(model.run({"x": np.float32([[1, 3, 2]])})[0].tolist(), *(part.runs_on for part in model.parts()))
    """
    assert python(code) == f"[[1], [2], [0]] {CPU} {HERE} {CPU}"


def test_another_dtype_or_rank_gets_parts_of_its_own(sessions):
    m = Model()
    m.net.op.append(make_operator("Cast", [m.Add(m.input(2, 3), "data")], ["y"], {"to": caffe2_pb2.TensorProto.FLOAT}))
    model = delegated(m, m.Negative(m.NanCheck("y")))
    check(m, model, *({"data": x} for x in (floats(2, 3), floats(4), i32([[1, -2]]), floats(5, 1), floats(0, 3))))
    assert len(sessions) == 6


def test_the_extremes_of_no_items_are_as_they_are_here():
    m = Model()
    x = m.input(2, 3)
    model = delegated(m, m.ReduceMax(x, axes=[1]), m.ReduceMin(x), m.ReduceFrontMax(x), m.ReduceBackMax(x))
    check(m, model, *({"data": floats(*shape)} for shape in [(2, 3), (0, 3), (2, 0)]))


def test_a_weight_can_be_replaced_for_one_call():
    m = Model()
    w = m.weight(3)
    model = delegated(m, m.Mul(m.input(2, 3), w))
    check(m, model, m.feeds, m.feeds | {w: floats(3, seed=4)}, m.feeds)


def test_strings_and_random_numbers_stay_here():
    m = Model()
    m.net.external_input.append("words")
    chosen = m.Gather("words", m.ArgMax(m.input(4, 3), keepdims=0))
    noisy = m.Add("data", m.GaussianFill("data"))
    m.net.device_option.random_seed = 7
    model, feeds = delegated(m, chosen, noisy), m.feeds | {"words": np.array([b"a", b"\xff\0", b"c"], object)}
    got, want = model.run(feeds), m.predictor(chosen, noisy).run(feeds)
    assert got[0].tolist() == want[0].tolist()
    assert_alike(got[1], want[1])


def test_a_table_is_shared_with_the_delegate_and_outlives_the_callers_references(sessions):
    m = Model()
    m.net.external_input.extend(["ids", "lengths"])
    table = m.weight(300, 8)
    model = delegated(m, m.SparseLengthsSum(table, "ids", "lengths"))
    check(m, model, {"ids": i64([0, 299, 7]), "lengths": i32([2, 0, 1])})
    (shared,) = sessions[0].shared_weights.values()
    assert shared.data_ptr() == model.weights()[table].ctypes.data


def test_every_output_belongs_to_the_caller():
    m = Model()
    w, y = m.weight(400), m.Relu(m.input(2, 3))
    outputs = y, m.Copy(y), m.Copy(m.NanCheck(y)), "data", m.Copy("data"), w, m.Copy(w), m.Shape(w)
    model = delegated(m, *outputs)
    for array in model.run(m.feeds, [*outputs, y]):
        array[...] = 0
    arrays = [*model.run(m.feeds, [*outputs, y]), m.feeds["data"]]
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])
    assert all(array.any() for array in arrays)
    check(m, model)


def test_chosen_outputs_and_the_callers_arrays():
    m, y = interrupted()
    model = delegated(m, "t1", y)
    want = m.predictor("t1", y).run_named(m.feeds)
    for name in want:
        out = np.empty_like(want[name])
        assert model.run(m.feeds, [name], out={name: out})[0] is out
        assert_alike(out, want[name])


def test_threads_share_the_sessions(sessions):
    m, y = interrupted()
    model, plain = delegated(m, y), m.predictor(y)
    feeds = [{"data": floats(1 + at % 3, 3, 6 + at, 8, seed=at)} for at in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for feed, got in zip(feeds, pool.map(model.run, feeds)):
            assert_alike(got[0], plain.run(feed)[0])
    assert len(sessions) == 2


def test_a_profile_shows_each_part_as_a_step_and_no_observer_bypasses_the_delegate():
    m, y = interrupted()
    model = delegated(m, y)
    profile = model.AddObserver(ProfileObserver())
    check(m, model)
    steps = [(each.operator.type, each.outputs[0].shape) for each in profile.records]
    assert steps == [(CPU, (2, 16, 9, 7)), ("NanCheck", (2, 16, 9, 7)), (CPU, (2, 8, 5, 4))]

    class Unfused(Observer):
        accepts_fused = False

    model.AddObserver(Unfused())
    with pytest.raises(RuntimeError, match="cannot use the delegate: an observer"):
        model.run(m.feeds)


def test_faults_on_either_side_name_their_place_and_spoil_no_later_call():
    m, y = interrupted()
    model = delegated(m, y)
    with pytest.raises(RuntimeError, match=r"NanCheck \(operator 2"):
        model.run({"data": np.full((1, 3, 4, 4), np.inf, np.float32)})
    with pytest.raises(RuntimeError, match=rf"should be float32\[\?, 3, \?, \?\].*{CPU} failed.*Conv"):
        model.run({"data": floats(1, 2, 4, 4)})
    check(m, model)


def test_nets_that_cannot_be_split_are_refused():
    m = Model()
    count = m.weight(3)
    with pytest.raises(ValueError, match="changes its weights"):
        delegated(m, m.Add(count, m.input(3), to=count))
    m = Model()
    m.weight(1)
    with pytest.raises(ValueError, match="would run nothing"):
        delegated(m, m.NanCheck(m.input(3)))
