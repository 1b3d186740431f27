"""Ctrl-C and other signals during a run. A timer stands for the key, and each long run would take many seconds."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from harness import floats

import caffe_lite
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")


@pytest.fixture(params=[1, 3])
def _threads(request):
    before = caffe_lite.get_num_threads()
    caffe_lite.set_num_threads(request.param)
    yield
    caffe_lite.set_num_threads(before)


@contextmanager
def ticking(handler, seconds=0.002):
    """The timer counts CPU time, and so leaves SIGALRM to the test runner."""
    signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, lambda *_: None)  # by default, a tick that is still pending ends the process


def once(when, action):
    """A handler that acts the first time that the condition holds."""
    done = []

    def handler():
        if not done and when():
            done.append(True)
            action()

    return handler


def ctrl_c():
    raise KeyboardInterrupt


def net_on(arrays, *operators):
    workspace = Workspace()
    for name, array in arrays.items():
        workspace.feed(name, array)
    return workspace, workspace.make_net(caffe2_pb2.NetDef(name="net", op=operators))


def has_begun(workspace, name):
    """The executor counts a write to an output just before its kernel starts."""
    tensor = workspace.get_blob(name).get()
    version = tensor.version
    return lambda: tensor.version > version


def ones(*shape):
    return np.ones(shape, np.float32)


NHWC = {"order": "NHWC"}
SIDE = 8192
LONG = {
    "a product": ("MatMul", [(SIDE // 2, SIDE), (SIDE, SIDE // 2)], (SIDE // 2, SIDE // 2), {}),
    "a batch of products": ("BatchMatMul", [(512, 4, SIDE), (SIDE, 4096)], (512, 4, 4096), {"broadcast": 1}),
    "FC": ("FC", [(SIDE, 4096), (4096, 4096), (4096,)], (SIDE, 4096), {}),
    "a convolution": ("Conv", [(1, 256, 256, 128), (128, 13, 13, 128)], (1, 244, 244, 128), {"kernel": 13, **NHWC}),
    "Winograd": ("Conv", [(2, 130, 130, 1024), (1024, 3, 3, 1024)], (2, 128, 128, 1024), {"kernel": 3, **NHWC}),
    "a filter gradient": (
        "ConvGradient",
        [(1, 256, 256, 128), (128, 13, 13, 128), (1, 244, 244, 128)],
        (128, 13, 13, 128),
        {"kernel": 13, "no_bias": 1, **NHWC},
    ),
}


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize("case", LONG)
def test_ctrl_c_stops_a_long_operator_and_leaves_no_half_of_a_result(case):
    kind, shapes, result, arguments = LONG[case]
    inputs = {f"x{at}": ones(*shape) for at, shape in enumerate(shapes)}
    workspace, net = net_on(
        {**inputs, "y": ones(*result), "later": ones(1)},
        make_operator(kind, list(inputs), ["y"], arguments),
        make_operator("Negative", ["later"], ["later"], {}),
    )
    with pytest.raises(KeyboardInterrupt), ticking(once(has_begun(workspace, "y"), ctrl_c)):
        net.run()
    assert np.isnan(workspace.fetch("y")).all()
    assert workspace.fetch("later") == 1


@pytest.mark.usefixtures("_threads")
def test_an_interrupted_product_in_place_keeps_its_input_and_runs_again():
    x, w = floats(4096, 4096), floats(4096, 4096, seed=1)
    workspace, net = net_on({"x": x, "w": w, "mark": ones(1)}, *(
        make_operator("Negative", ["mark"], ["mark"], {}), make_operator("MatMul", ["x", "w"], ["x"], {})
    ))  # fmt: skip
    seen = []

    def look_and_stop():
        seen.append(workspace.fetch("x"))
        ctrl_c()

    with pytest.raises(KeyboardInterrupt), ticking(once(has_begun(workspace, "mark"), look_and_stop), 0.02):
        net.run()
    np.testing.assert_array_equal(seen[0], x)
    np.testing.assert_array_equal(workspace.fetch("x"), x)
    workspace.feed("x", x[:2])
    net.run()
    np.testing.assert_allclose(workspace.fetch("x"), x[:2] @ w, atol=1e-3)


def test_no_operator_starts_after_the_long_one_that_was_interrupted():
    size = 1 << 24  # whose sort takes many times the interval between polls
    sort = [make_operator("TopK", ["x"], [name, "_"], {"k": size}) for name in "ab"]
    workspace, net = net_on({"x": floats(size)}, *sort)
    net.run()
    second = has_begun(workspace, "b")
    with pytest.raises(KeyboardInterrupt), ticking(once(has_begun(workspace, "a"), ctrl_c)):
        net.run()
    assert not second()


def convolutions(side):
    """A Predictor whose layers run as one chain, and its input."""
    fills = [
        make_operator("GivenTensorFill", [], [name], {"shape": [64, 64, 3, 3], "values": floats(64 * 64 * 9, seed=at)})
        for at, name in enumerate(["w0", "w1"])
    ]
    layers = [make_operator("Conv", [f"x{at}", f"w{at}"], [f"x{at + 1}"], {"kernel": 3}) for at in range(2)]
    net = caffe2_pb2.NetDef(op=layers, external_input=["x0", "w0", "w1"], external_output=["x2"])
    return Predictor(caffe2_pb2.NetDef(op=fills), net), floats(1, 64, side, side)


@pytest.mark.usefixtures("_threads")
def test_a_handler_may_run_the_same_predictor_meanwhile():
    predictor, x = convolutions(640)
    small = x[..., :96, :96].copy()
    expected, seen, busy = [predictor.run([each])[0] for each in (x, small)], [], threading.Lock()

    def handler():
        if busy.acquire(blocking=False):
            seen.append(predictor.run([small])[0])
            busy.release()

    with ticking(handler, 0.02):
        result = predictor.run([x])[0]
    np.testing.assert_array_equal(result, expected[0])
    assert seen
    assert all(np.array_equal(each, expected[1]) for each in seen)


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize("rows", [4096, 3])
def test_a_product_starts_again_if_a_handler_feeds_its_input(rows):
    arrays = {"x": ones(4096, 2048), "w": ones(2048, 2048), "y": ones(4096, 2048)}
    workspace, net = net_on(arrays, make_operator("MatMul", ["x", "w"], ["y"], {}))
    with ticking(once(has_begun(workspace, "y"), lambda: workspace.feed("x", 2 * ones(rows, 2048)))):
        net.run()
    np.testing.assert_array_equal(workspace.fetch("y"), 4096 * ones(rows, 2048))


def test_an_interrupt_between_any_two_lines_leaves_the_workspace_free():
    workspace, net = net_on({"x": ones(4)}, make_operator("Relu", ["x"], ["y"], {}))
    for _ in range(100):
        with pytest.raises(KeyboardInterrupt), ticking(once(lambda: True, ctrl_c), 0.001):
            while True:
                workspace.feed("x", b"")
                workspace.fetch("x")
                net.run(0)
    other = threading.Thread(target=workspace.fetch, args=["x"], daemon=True)
    other.start()
    other.join(10)
    assert not other.is_alive()
